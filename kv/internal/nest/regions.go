package nest

import (
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
	"github.com/pogokv/pogokv/placement"
)

func (k *keeper) redundancy() msg.Redundancy {
	var zoneRoom, regionRoom [8]string
	zones, regions := zoneRoom[:0], regionRoom[:0]
	for _, id := range k.nest.config.Voters {
		zone := k.env.Member(id.Node()).Zone
		zones, regions = append(zones, zone), append(regions, placement.RegionOf(zone))
	}
	return msg.Redundancy{Voters: len(zones), PastZone: votersLeft(zones), PastRegion: votersLeft(regions)}
}

// votersLeft counts the voters that outlast the loss of the place that has most of them, up to a majority.
func votersLeft(places []string) int {
	left := len(places)/2 + 1
	for _, lost := range places {
		elsewhere := 0
		for _, place := range places {
			if place != lost {
				elsewhere++
			}
		}
		left = min(left, elsewhere)
	}
	return left
}

// CanTakeCells reports whether the nest may take in cells that need the given redundancy: it is
// served here, all its voters are caught up, it is not changing them, and it has that much.
func (n *Nest) CanTakeCells(needed msg.Redundancy) (ok bool) {
	n.whileServing(func(k *keeper) {
		own := k.redundancy()
		ok = n.group.Status().Settled && own.Voters >= needed.Voters && own.PastZone >= needed.PastZone && own.PastRegion >= needed.PastRegion
	})
	return ok
}

// hintAtGuests tells a follower's node of the cells that have moved into the nest. Its calls
// then go straight to the keeper beside it, and not by way of a home that may be far off.
func (n *Nest) hintAtGuests(changes []state.Change) {
	if n.env.Arrived == nil {
		return
	}
	for i := range changes {
		if c := &changes[i]; !c.WasHere && c.Record.IsHere() && !n.state.IsHome(c.Key) {
			n.env.Arrived(c.Key, n.group.Nest())
		}
	}
}
