// Package demo shows what PogoKV does, on a temporary cluster inside this process.
package demo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pogokv/pogokv/bench"
	"github.com/pogokv/pogokv/bench/load"
	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
)

const (
	storyKeys = 200
	// replaceAfter is far below the default, so that nobody waits for the repair.
	replaceAfter = 3 * time.Second
	// storyTimeout is reached only if something has gone wrong.
	storyTimeout = 3 * time.Minute
	poll         = 50 * time.Millisecond
)

// A Story holds what [Tell] measured. Times are in microseconds.
type Story struct {
	FirstRead float64 `json:"first_read_us"`
	LocalRead float64 `json:"local_read_us"`

	FirstWrite   float64     `json:"first_write_us"`
	LocalWrite   float64     `json:"local_write_us"`
	WritesToMove int         `json:"writes_to_move"`
	Before       kv.Location `json:"before_move"`
	After        kv.Location `json:"after_move"`

	Killed   string  `json:"killed"`
	Failover float64 `json:"failover_us"`
	Verified int     `json:"keys_verified"`

	BelowFloor int         `json:"nests_below_floor"`
	Repair     float64     `json:"repair_us"` // From the kill.
	Repaired   kv.Location `json:"after_repair"`

	Regions *RegionStory `json:"regions,omitempty"` // Nil unless the cluster has several.
}

type teller struct {
	Story
	nodes  *kvtest.Cluster
	layout kvtest.Regions
	say    func(format string, args ...any)
	keys   []string
	values map[string]string // The last that was acknowledged.
	killed time.Time
}

// Tell makes reads turn local, moves a cell, kills a node and waits for the floor
// to return. Among regions, it then writes under each survival goal. It gives narrate each
// line as it happens. The cluster needs at least four nodes.
func Tell(ctx context.Context, c bench.Cluster, narrate func(line string)) (_ Story, err error) {
	t := &teller{values: map[string]string{}, layout: kvtest.Regions{Count: c.Regions}}
	t.say = func(format string, args ...any) { narrate(fmt.Sprintf(format, args...)) }
	t.say("Starting %v, in this process, with real sockets and files.", c)
	if t.nodes, err = c.Start(ctx, func(config *kv.Config) { config.ReplaceAfter = replaceAfter + 4*c.RTT }); err != nil {
		return Story{}, err
	}
	defer func() { err = errors.Join(err, t.nodes.Close()) }()
	ctx, cancel := context.WithTimeout(ctx, storyTimeout)
	defer cancel()
	chapters := []func(context.Context) error{t.store, t.read, t.move, t.kill, t.repair}
	if c.Regions > 1 {
		chapters = append(chapters, t.regions)
	}
	for _, chapter := range chapters {
		if err := chapter(ctx); err != nil {
			return Story{}, err
		}
	}
	return t.Story, nil
}

func (t *teller) store(ctx context.Context) error {
	var ops []kv.Op
	for i := range storyKeys {
		key := fmt.Sprintf("user/%d", i)
		t.keys, t.values[key] = append(t.keys, key), "profile of "+key
		ops = append(ops, kv.PutOp(key, []byte(t.values[key])))
	}
	if _, err := t.nodes.DB(t.nodes.Len()-1).Batch(ctx, ops); err != nil {
		return err
	}
	t.say("Stored %d keys. Each is synced to disk on a majority of its floor of three nodes.", storyKeys)
	return nil
}

// findNonHolder returns a node, and where one of keys is that the node does not hold. No cell moves
// within a region, so the key's keeper is in another if there are several.
func (t *teller) findNonHolder(ctx context.Context, node int, keys []string) (*kv.DB, kv.Location, error) {
	db := t.nodes.DB(node)
	for {
		found, err := bench.Strangers(ctx, db, t.nodes.Name(node), keys, 1)
		if err != nil {
			return nil, kv.Location{}, err
		}
		where, err := db.Where(ctx, found[0])
		if err != nil || t.layout.Count < 2 || t.layout.Of(t.nodes.Index(where.Keeper)) != t.layout.Of(node) {
			return db, where, err
		}
		keys = keys[slices.Index(keys, found[0])+1:]
	}
}

func (t *teller) read(ctx context.Context) error {
	db, where, err := t.findNonHolder(ctx, 0, t.keys[:storyKeys/2])
	if err != nil {
		return err
	}
	t.say("\n1. Reads turn local\n   %s, but %s keeps reading it.", describe(where), t.nodes.Name(0))
	for n, local := 1, 0; local < 3; n++ {
		before, start := db.Stats().LocalReads, time.Now()
		if _, err := db.Get(ctx, where.Key); err != nil {
			return err
		}
		took, how := since(start), "asked "+where.Keeper
		if n == 1 {
			t.FirstRead = took
		}
		if db.Stats().LocalReads > before {
			local, how, t.LocalRead = local+1, "from its own copy", took
		}
		t.say("     read %-3d %9s   %s", n, load.Micros(took), how)
	}
	t.say("   The copy is never stale: a write to the key waits for it, or for its lease to end.")
	return nil
}

func (t *teller) move(ctx context.Context) error {
	db, where, err := t.findNonHolder(ctx, 1, t.keys[storyKeys/2:])
	if err != nil {
		return err
	}
	writer := t.nodes.Name(1)
	t.say("\n2. Cells move\n   %s, but %s keeps writing it.", describe(where), writer)
	t.Before = where
	for n, settled := 1, 0; settled < 3; n++ {
		value, start := fmt.Sprintf("write %d", n), time.Now()
		if _, err := db.Put(ctx, where.Key, []byte(value)); err != nil {
			return err
		}
		took := since(start)
		if t.values[where.Key] = value; n == 1 {
			t.FirstWrite = took
		}
		t.say("     write %-3d%9s   kept by %s", n, load.Micros(took), where.Keeper)
		if where.Keeper == writer {
			settled, t.LocalWrite = settled+1, took
			continue
		}
		t.WritesToMove = n
		time.Sleep(poll - time.Since(start)) // With no delay on the links, lines would flood the screen.
		if where, err = db.Where(ctx, where.Key); err != nil {
			return err
		}
	}
	t.After = where
	t.say("   Now %s. Its durable replicas have moved, and a write takes one round trip.", describe(where))
	return nil
}

func (t *teller) kill(ctx context.Context) error {
	key, db := t.After.Key, t.nodes.DB(0)
	t.Killed, t.killed = t.After.Keeper, time.Now()
	t.nodes.Kill(t.nodes.Index(t.Killed))
	t.say("\n3. A node dies\n   %s is killed, with no time to flush or hand over.", t.Killed)
	cell, err := db.Get(ctx, key)
	if err != nil {
		return err
	}
	t.Failover = since(t.killed)
	t.say("   %s later, %s reads %s: %q.", load.Micros(t.Failover), t.nodes.Name(0), key, cell.Value)
	status, err := db.Status(ctx)
	if err != nil {
		return err
	}
	t.BelowFloor = status.BelowFloor
	for cell, err := range db.Scan(ctx, kv.Range{}) {
		if err != nil {
			return err
		}
		if string(cell.Value) == t.values[cell.Key] {
			t.Verified++
		}
	}
	if t.Verified != storyKeys {
		return fmt.Errorf("only %d of %d keys hold their last acknowledged write", t.Verified, storyKeys)
	}
	t.say("   All %d keys hold their last acknowledged write.", t.Verified)
	t.say("\n4. The floor returns\n   %d of %d nests, the Raft groups that hold the cells, have lost a replica. No command is given.", status.BelowFloor, status.Nests)
	return nil
}

func (t *teller) repair(ctx context.Context) error {
	db := t.nodes.DB(0)
	for {
		status, err := db.Status(ctx)
		if err != nil {
			return err
		}
		if t.Repaired, err = db.Where(ctx, t.After.Key); err != nil {
			return err
		}
		if status.BelowFloor == 0 && len(t.Repaired.Floor) == status.Floor && !slices.Contains(t.Repaired.Floor, t.Killed) {
			break
		}
		select {
		case <-time.After(poll):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	t.Repair = since(t.killed)
	t.say("   %s after the kill, every nest is whole, and %s.", load.Micros(t.Repair), describe(t.Repaired))
	t.say("   (Here a silent node is given up within seconds. --replace-after is 30 s by default.)")
	return nil
}

func describe(l kv.Location) string {
	return fmt.Sprintf("%s is on %s, kept by %s", l.Key, strings.Join(l.Floor, " "), l.Keeper)
}

func since(t time.Time) float64 { return load.InMicros(time.Since(t)) }
