package demo

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/pogokv/pogokv/bench"
	"github.com/pogokv/pogokv/bench/load"
	"github.com/pogokv/pogokv/kv"
)

// A RegionStory holds what [Tell] measured of regions. Times are in microseconds.
type RegionStory struct {
	WideWrite float64     `json:"wide_write_us"` // With the goal of surviving a region.
	NearWrite float64     `json:"near_write_us"` // With that of surviving a zone.
	Near      kv.Location `json:"near"`
}

// regions has the first node write one key under each goal.
func (t *teller) regions(ctx context.Context) (err error) {
	t.Regions = new(RegionStory)
	t.say("\n5. Writes stay in their region\n   By default a cell's replicas span the regions, so a whole region may be lost.")
	if t.Regions.WideWrite, _, err = t.writeUnder(ctx, kv.SurviveRegion); err != nil {
		return err
	}
	t.say("   After \"kv survive zone\", they stay in the zones of the region that writes the cell.")
	t.Regions.NearWrite, t.Regions.Near, err = t.writeUnder(ctx, kv.SurviveZone)
	return err
}

// writeUnder sets a goal, draws a key to the first node's region, and times a write there.
func (t *teller) writeUnder(ctx context.Context, goal kv.Survival) (took float64, where kv.Location, _ error) {
	db, key := t.nodes.DB(0), t.keys[storyKeys-1]
	if err := bench.Survive(ctx, db, goal); err != nil {
		return 0, where, err
	}
	status, err := db.Status(ctx)
	if err != nil {
		return 0, where, err
	}
	nodes := map[string]kv.NodeStatus{}
	for _, n := range status.Nodes {
		nodes[n.Name] = n
	}
	for n, settled := 1, 0; settled < 3; n++ {
		start := time.Now()
		if _, err := db.Put(ctx, key, fmt.Appendf(nil, "write %d", n)); err != nil {
			return 0, where, err
		}
		took = since(start)
		time.Sleep(poll - time.Since(start))
		if where, err = db.Where(ctx, key); err != nil {
			return 0, where, err
		}
		if nodes[where.Keeper].Region == nodes[status.Self].Region {
			settled++
		}
	}
	var zones []string
	for _, name := range where.Floor {
		zones = append(zones, nodes[name].Zone)
	}
	t.say("     write    %9s   from %s, to %s in %s", load.Micros(took), nodes[status.Self].Zone, key, strings.Join(zones, " "))
	t.say("   %s", status.Outlook)
	return took, where, nil
}
