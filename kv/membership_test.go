package kv_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

func TestMembersAndFloorChangeUnderLoadWithNoWriteLost(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		ctx, c := t.Context(), eagerMemoryCluster(t, 1, func(c *kv.Config) { c.Nests = 6 })
		if s := statusFrom(t, c.DB(0)); s.BelowFloor != 6 || len(s.Problems) > 0 {
			t.Errorf("a lone node has %d nests below the floor, and the problems %q", s.BelowFloor, s.Problems)
		}

		// Each round writes a new key, and raises a counter that is drawn to the writer.
		var acknowledged sync.Map
		var added, doubtful atomic.Int64
		load := func(name string, db *kv.DB) (stop func()) {
			return background(t, func(ctx context.Context, n int) error {
				time.Sleep(2 * time.Millisecond)
				key := name + "/" + strconv.Itoa(n)
				version, err := db.Put(ctx, key, []byte(key))
				if err == nil {
					acknowledged.Store(key, version)
				}
				_, addErr := db.Add(ctx, "counter", 1)
				if addErr == nil {
					added.Add(1)
				} else {
					doubtful.Add(1)
				}
				return errors.Join(tolerated(err), tolerated(addErr))
			})
		}
		stopFirst := load("first", c.DB(0))
		for range 4 {
			_, err := c.Add(ctx)
			must(t, err)
		}
		admin := dialMembers(t, c, c.Addr(4))
		stopMember, stopClient := load("member", c.DB(3)), load("client", dialMembers(t, c, c.Addrs()...))
		awaitHealthy(t, admin, 5, 3)
		stopFirst()

		wantErr(t, admin.SetFloor(ctx, 12), kv.ErrInvalid)
		for _, floor := range []int{5, 3} {
			must(t, admin.SetFloor(ctx, floor))
			awaitHealthy(t, admin, 5, floor)
			wantClean(t, admin)
		}

		must(t, admin.RemoveNode(ctx, "n1")) // The founder is drained, and a dead member forgotten.
		awaitHealthy(t, admin, 4, 3)
		eventually(t, func() error { return unless(c.DB(0).Err() != nil, "n1 running") })
		c.Kill(1)
		must(t, admin.RemoveNode(ctx, "n2"))
		awaitHealthy(t, admin, 3, 3)
		wantErr(t, admin.RemoveNode(ctx, "n3"), kv.ErrInvalid)
		wantErr(t, admin.RemoveNode(ctx, "nobody"), kv.ErrInvalid)
		stopMember()
		stopClient()

		found := map[string]kv.Cell{}
		for cell, err := range c.DB(2).Scan(ctx, kv.Range{}) {
			must(t, err)
			found[cell.Key] = cell
		}
		for key, version := range acknowledged.Range {
			if cell := found[key.(string)]; cell.Version != version || string(cell.Value) != key {
				t.Fatalf("%s was acknowledged at version %d, and is %+v", key, version, cell)
			}
		}
		if sum, _ := strconv.ParseInt(string(found["counter"].Value), 10, 64); sum == 0 || sum < added.Load() || sum > added.Load()+doubtful.Load() {
			t.Fatalf("the counter is %d after %d adds, and %d in doubt", sum, added.Load(), doubtful.Load())
		}
		wantClean(t, admin)
	})
}

func TestStatusTellsOfAFullDiskAndOfAMemberThatHangs(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		var free atomic.Uint64
		free.Store(1 << 40)
		c := memoryCluster(t, kvtest.Options{Nodes: 3, Hooks: func(i int, k *kvtest.Hooks) {
			if i == 1 {
				k.FreeSpace = free.Load
			}
		}})
		free.Store(1 << 20)
		eventually(t, func() error {
			problems := statusFrom(t, c.DB(0)).Problems
			return unless(mentions(problems, "n2's disk is full"), problems)
		})
		c.Isolate(2)
		s := statusFrom(t, c.DB(0))
		wantMention(t, s.Problems, "n3 is down", "--name n3", "no spare member")
		if s.BelowFloor != s.Nests || s.Nodes[2].State != kv.NodeDown || s.Nodes[2].Nests != s.Nests {
			t.Fatalf("%+v", s)
		}
	})
}

func TestStatsAndStatusCountWhatWasDone(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		c := eagerMemoryCluster(t, 3, nil)
		visitor, err := c.Visit(t.Context(), 0)
		must(t, err)
		const key = "\xfe binary"
		put(t, visitor, key, "v")
		readUntilLocal(t, visitor, key, "v")
		if s := visitor.Stats(); s.Writes != 1 || s.Reads <= s.LocalReads || s.CopiesTaken == 0 || s.WriteTime <= 0 {
			t.Errorf("%+v", s)
		}
		eventually(t, func() error {
			wantValue(t, visitor, key, "v")
			at := where(t, c.DB(0), key)
			return unless(fmt.Sprint(at.Copies) == "["+statusFrom(t, visitor).Self+"]" && mentions(at.Copies, "visitor-"), at)
		})

		from := where(t, visitor, key).Keeper
		to := (c.Index(from) + 1) % c.Len()
		draw(t, c.DB(to), c.Name(to), key, "v")
		thin := dialMembers(t, c, c.Addr(0))
		eventually(t, func() error {
			n := statusFrom(t, thin).Nodes[to]
			moved := len(n.Recent) > 0 && n.Recent[0].Kind == kv.ActivityMove && n.Recent[0].Key == key && n.Recent[0].From == from
			return unless(moved && n.Cells == 1 && n.LiveBytes == uint64(len(key)+1) && n.Slots == 1 && n.Stats.MovesIn == 1, n)
		})
	})
}
