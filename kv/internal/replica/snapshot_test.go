package replica

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
)

// outrun writes until no running node has the entries that n lacks.
func (c *cluster) outrun(n *node) {
	c.t.Helper()
	var has uint64
	n.inDriver(func(r *replica) { has = r.log.last() })
	n.isolated.Store(true)
	c.write(10, 2000)
	for _, other := range c.nodes {
		eventually(c.t, "the tail is trimmed", func() (trimmed bool) {
			must(c.t, other.store.Flush(c.ctx))
			other.inDriver(func(r *replica) { trimmed = r.log.base > has+1 })
			return trimmed || other == n
		})
	}
}

func TestSlowFollowerCatchesUpFromOneSnapshotWhileWritesGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 1, small)
		leader, others := c.settled()
		n := others[0]
		c.outrun(n)
		arrived, resume := make(chan struct{}, 1), make(chan struct{})
		n.at("snapshot/before-install", func() error { signal(arrived); <-resume; return nil })
		n.isolated.Store(false)
		<-arrived
		c.write(10, 2000) // More than is kept for a follower with no snapshot.
		must(t, leader.store.Flush(c.ctx))
		leader.wait(2)
		close(resume)
		c.wantAll(c.nodes...)
		if got := n.installs.Load(); got != 1 {
			t.Fatalf("%d snapshots", got)
		}
	})
}

func TestGivingUpADeadFollowerKeepsTheEntriesThatASlowOneMayLack(t *testing.T) {
	k, leader, live, dead := newCrank(t)
	r := leader.r
	leader.h.o.Hooks.RetainBytes = small.RetainBytes
	for range 10 {
		leader.write("k=" + strings.Repeat("v", 1000))
		k.settle(leader, live)
	}
	if k.tick(leader, live); r.log.base <= dead.r.log.last() || r.apply.applied-r.log.base < 4 {
		t.Fatalf("it keeps the entries from %d to %d, and the dead follower has %d", r.log.base, r.apply.applied, dead.r.log.last())
	}
	if k.tick(leader, live); r.log.base != r.apply.applied {
		t.Errorf("it keeps the entries from %d to %d for nobody", r.log.base, r.apply.applied)
	}
}

func TestBrieflyAbsentFollowerNeedsNoSnapshotFromANewLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 1, hooks.Hooks{})
		leader, others := c.settled()
		others[0].crash()
		c.write(10, 2000)
		must(t, others[1].store.Flush(c.ctx))
		leader.wait(2)
		must(t, leader.group(0).HandOver(c.ctx, others[1].id))
		leader.wait(2)
		others[0].start()
		if c.wantAll(c.nodes...); others[0].installs.Load() != 0 {
			t.Fatal("it was sent a snapshot")
		}
	})
}

// The deposed leader's log reaches past the snapshot, with entries that never committed.
func TestSnapshotOverAConflictingLogSurvivesCrashes(t *testing.T) {
	for _, point := range []string{"snapshot/before-install", "snapshot/after-install", "none"} {
		t.Run(point, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newCluster(t, 3, 3, 1, small)
				n, others := c.settled()
				n.isolated.Store(true)
				for range maxFlightEntries {
					n.propose(0, "lost"+rand.Text()+"=v")
				}
				others[0].host.Load().PeerRefused(n.id)
				others[1].host.Load().PeerRefused(n.id)
				c.write(10, 2000)
				for _, other := range others {
					eventually(t, "the tail is trimmed", func() (trimmed bool) {
						must(t, other.store.Flush(c.ctx))
						other.inDriver(func(r *replica) { trimmed = r.log.base > 5 })
						return trimmed
					})
				}
				n.at(point, func() error { return errCrash })
				n.isolated.Store(false)
				if point != "none" {
					_ = n.wantStop("crash")
					n.crash()
					n.start()
				}
				c.wantAll(c.nodes...)
				// What it now acknowledges must outlast the entries that it had before.
				c.write(2, 10)
				c.wantAll(c.nodes...)
				last := n.status().Applied
				n.crash()
				n.isolated.Store(true)
				n.start()
				n.inDriver(func(r *replica) {
					if r.log.last() != last {
						t.Errorf("log ends at %d, not %d", r.log.last(), last)
					}
				})
			})
		})
	}
}

func TestManyNestsReachANewNodeAndLargeOnesAreSpooled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 2, 1, 8, hooks.Hooks{})
		noise := make([]byte, 2*maxSpoolMemory)
		_, _ = rand.Read(noise)
		c.put(0, "noise", string(noise))
		c.write(2, 10)
		for _, g := range c.nodes[0].host.Load().Groups() {
			_, err := g.AddLearner(c.ctx, 2)
			must(t, err)
		}
		c.wantAll(c.nodes...)
		eventually(t, "the spool is empty", func() bool {
			files, err := os.ReadDir(filepath.Join(c.nodes[0].dir, spoolFolder))
			return err == nil && len(files) == 0
		})
	})
}

func TestSecondSnapshotIsTurnedAwayAndSentLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 2, 1, 1, hooks.Hooks{})
		c.write(1, 1)
		h := c.nodes[1].host.Load()
		h.beginReceiving()
		id := c.addLearner(c.nodes[1])
		eventually(t, "it is turned away", func() bool { return c.nodes[0].status().Peers[id].TurnedAway })
		h.endReceiving()
		c.wantAll(c.nodes...)
	})
}

func TestDamagedReplicaIsRebuiltFromAnother(t *testing.T) {
	for name, damage := range map[string]func(leader, follower *node) *node{
		"leader reads": func(leader, _ *node) *node {
			leader.with(0, func(m *machine) { m.g.Damaged(fault.ErrCorrupt) })
			return leader
		},
		"leader applies": func(leader, _ *node) *node {
			leader.with(0, func(m *machine) { m.unreadable = "bad" })
			return leader
		},
		"follower applies": func(_, follower *node) *node {
			follower.with(0, func(m *machine) { m.unreadable = "bad" })
			return follower
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newCluster(t, 2, 2, 1, hooks.Hooks{}) // With two voters, the damaged one's vote is needed.
				c.write(3, 10)
				leader, others := c.settled()
				n := damage(leader, others[0])
				c.put(0, "bad", "v")
				c.write(3, 10)
				c.wantAll(c.nodes...)
				eventually(t, "it is repaired", func() bool { return !n.status().Damaged && n.installs.Load() == 1 })
				n.crash()
				n.start()
				c.wantAll(c.nodes...)
			})
		})
	}
}

func TestDamagedCellIsNeverCopied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 2, 1, hooks.Hooks{})
		const value = "a value that will rot on disk"
		c.put(0, "k", value)
		n, _ := c.settled()
		n.close()
		path := filepath.Join(n.dir, "cells.db")
		data, err := os.ReadFile(path)
		must(t, err)
		must(t, os.WriteFile(path, bytes.ReplaceAll(data, []byte(value), bytes.ToUpper([]byte(value))), 0o600))
		n.start()
		c.onLeader(func(g *Group) error { return g.HandOver(c.ctx, n.id) })
		c.addLearner(c.nodes[2])
		c.wantAll(c.nodes...)
	})
}

func TestSoleVoterCarriesOnAfterADamagedRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1, 1, 1, hooks.Hooks{})
		c.leader(0).with(0, func(m *machine) { m.g.Damaged(fault.ErrCorrupt) })
		c.write(1, 1)
	})
}
