package replica

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

var small = hooks.Hooks{SegmentBytes: 4 << 10, RetainBytes: 8 << 10}

func TestAcknowledgedWritesSurvivePowerLossOfEveryNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 3, small)
		for round := range 4 {
			c.write(8, 900)
			for i := range 9 {
				nest := ident.Nest(i % 3)
				c.leader(nest).propose(nest, fmt.Sprint("unacknowledged", round, i, "=", strings.Repeat("u", 2000)))
			}
			c.blackOut()
		}
		c.wantAll(c.nodes...)
	})
}

func TestLoneNodeSurvivesACrashAtEachStepOfTheLog(t *testing.T) {
	for _, point := range []string{"log/before-write", "log/before-sync", "log/after-sync", "log/before-rotate", "log/before-cut"} {
		t.Run(point, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newCluster(t, 1, 1, 2, small)
				n := c.nodes[0]
				c.write(3, 700)
				n.at(point, func() error { return errCrash })
				for i := 0; <-n.propose(0, fmt.Sprint(i, "=", strings.Repeat("v", 700))); i++ {
					c.acked[0][fmt.Sprint(i)] = strings.Repeat("v", 700)
				}
				_ = n.wantStop("crash")
				n.crash()
				n.start()
				c.write(1, 1)
				c.wantAll(n)
			})
		})
	}
}

func TestCutsCarryAnIdleGroupsVoteAndKeepTheLogSmall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1, 1, 2, small)
		n := c.nodes[0]
		c.write(1, 1)
		for i := range 100 {
			c.put(0, "busy", fmt.Sprint(i, strings.Repeat("v", 1000)))
		}
		eventually(t, "the log is cut", func() bool {
			c.put(0, "busy", "v")
			_, err := os.Stat(filepath.Join(n.dir, logFolder, "0000000000000001.log"))
			return err != nil && n.host.Load().LogBytes() < 60<<10
		})
		n.crash()
		s := n.openStore()
		groups, err := offlineGroups(n.dir, s)
		s.Abort()
		if must(t, err); groups[1].replica.log.term != 2 || ID(groups[1].replica.log.vote) != groups[1].id {
			t.Fatalf("the idle group has term %d and vote %d", groups[1].replica.log.term, groups[1].replica.log.vote)
		}
	})
}

func TestLogIsCutEarlyAfterAFlushThatCameAnyway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const segment = 64 << 10
		c := newCluster(t, 1, 1, 1, hooks.Hooks{SegmentBytes: segment})
		n := c.nodes[0]
		var cut atomic.Bool
		n.at("log/before-cut", func() error { cut.Store(true); return nil })
		// By itself the log would ask at four segments.
		for written := 0; !cut.Load(); written += 1 << 10 {
			if written > 3*segment {
				t.Fatal("the log is not cut")
			}
			if c.write(1, 1<<10); written > 2*segment {
				must(t, n.store.Flush(c.ctx))
			}
		}
		n.crash()
		n.start()
		c.wantAll(n)
	})
}

func TestCloseLeavesNothingToApply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1, 1, 2, small)
		n := c.nodes[0]
		c.write(10, 700)
		n.close()
		s := n.openStore()
		states, err := Inspect(n.dir, s)
		must(t, errors.Join(err, s.Close()))
		if len(states) != 2 || states[0].Applied != states[0].LastIndex || states[0].Applied != 12 {
			t.Fatalf("closed at %+v", states)
		}
		n.start()
		c.write(1, 1)
		c.wantAll(n)
	})
}

func TestStoreAheadOfTheLoggedCommitStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1, 1, 1, hooks.Hooks{})
		n := c.nodes[0]
		c.write(2, 10)
		must(t, n.store.Flush(c.ctx))
		n.crash()
		n.start()
		c.write(1, 10)
		c.wantAll(n)
	})
}

func TestNothingIsAppliedBeforeItIsSyncedHere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 1, hooks.Hooks{})
		leader, others := c.settled()
		before := leader.status().Applied
		defer leader.disk.Hang()()
		done := leader.propose(0, "k=v")
		// The leader sends before its own sync, so the others commit without it.
		eventually(t, "the others apply", func() bool { return others[0].status().Applied > before })
		if s := leader.status(); s.Applied != before {
			t.Fatalf("applied an entry that is not synced: %+v, acknowledged %d", s, len(done))
		}
	})
}

func TestNothingIsCommittedBeforeAMajorityHasSynced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 1, hooks.Hooks{})
		leader, others := c.settled()
		release := others[0].disk.Hang()
		defer release()
		defer others[1].disk.Hang()()
		before := leader.status().Commit
		done := leader.propose(0, "k=v")
		if leader.wait(3); leader.status().Commit != before {
			t.Fatal("committed with one synced copy")
		}
		if release(); !<-done {
			t.Fatal("the write failed")
		}
	})
}

func TestNoVoteIsAskedForBeforeTheTermIsSynced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 1, hooks.Hooks{})
		leader, others := c.settled()
		term, heir := leader.status().Term, others[0]
		var leaked atomic.Bool
		c.pass(func(m *message) bool {
			leaked.CompareAndSwap(false, ID(m.from).Node() == heir.id && m.term > term)
			return true
		})
		defer heir.disk.Hang()()
		go func() { _ = leader.group(0).HandOver(c.ctx, heir.id) }()
		eventually(t, "the heir is a candidate", func() bool { return heir.status().Term > term })
		if heir.wait(2); leaked.Load() {
			t.Fatal("a message spoke for a term that is not on disk")
		}
	})
}

func TestFullDiskIsFatalAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1, 1, 1, hooks.Hooks{})
		n := c.nodes[0]
		c.write(2, 10)
		n.disk.Fail(syscall.ENOSPC)
		if <-n.propose(0, "k=v") || !errors.Is(n.wantStop("disk is full"), fault.ErrNoSpace) {
			t.Fatal("the failure went unnoticed")
		}
		n.crash()
		n.start()
		c.wantAll(n)
	})
}

func TestPanicStopsTheHostOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newCluster(t, 1, 1, 1, hooks.Hooks{}).leader(0)
		if <-n.propose(0, "panic=now") {
			t.Fatal("the write was acknowledged")
		}
		_ = n.wantStop("boom")
	})
}

func TestOldCopyOfADirectoryIsFoundOut(t *testing.T) {
	for _, founder := range []bool{true, false} {
		t.Run(fmt.Sprint("had the replica: ", founder), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newCluster(t, 4, 3, 1, hooks.Hooks{})
				_, others := c.settled()
				n, old := others[0], t.TempDir()
				if !founder {
					n = c.nodes[3]
				}
				n.close()
				must(t, os.CopyFS(old, os.DirFS(n.dir)))
				n.start()
				c.addLearner(c.nodes[3])
				c.write(3, 10)
				c.wantAll(c.nodes...)
				n.crash()
				n.dir = old
				n.start()
				_ = n.wantStop("stale: ")
			})
		})
	}
}

func TestCellsWithoutTheirLogAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1, 1, 1, hooks.Hooks{})
		n := c.nodes[0]
		c.write(1, 1)
		n.close()
		must(t, os.RemoveAll(filepath.Join(n.dir, logFolder)))
		if err := n.tryStart(); !errors.Is(err, fault.ErrCorrupt) {
			t.Fatalf("got %v", err)
		}
	})
}

func TestReplayAppliesUncommittedEntriesOnlyIfAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 1, hooks.Hooks{})
		n, _ := c.settled()
		c.write(2, 10)
		c.pass(func(m *message) bool { return m.kind != pb.MsgApp })
		synced := make(chan struct{}, 1)
		n.at("log/after-sync", func() error { signal(synced); return nil })
		n.propose(0, "doubtful=v")
		<-synced
		for _, n := range c.nodes {
			n.crash()
		}
		s := n.openStore()
		defer s.Abort()
		for extra, uncommitted := range []bool{false, true} {
			must(t, Replay(n.dir, s, n.newMachine, uncommitted))
			table := s.Tables()[0]
			if got := readCells(table); len(got) != 2+extra || table.Durable().Index != table.Mark().Index {
				t.Fatalf("with uncommitted %v: %v", uncommitted, got)
			}
		}
	})
}

func TestFullStorePausesApplyingUntilItIsFlushed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1, 1, 1, hooks.Hooks{FlushBytes: 4 << 10})
		n := c.leader(0)
		flush := make(chan struct{})
		n.at("flush/before-commit", func() error { <-flush; return nil })
		for !n.store.Full() {
			c.write(1, 2000)
		}
		done := n.propose(0, "k=v")
		n.wait(2)
		n.with(0, func(m *machine) { m.check(len(m.queue) == 1, "drained into a full store") })
		if close(flush); !<-done {
			t.Fatal("the write failed")
		}
	})
}

func TestLogIsSmallOnASmallDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1, 1, 1, hooks.Hooks{FreeSpace: func() uint64 { return 16 << 20 }})
		if got := c.nodes[0].host.Load().segmentBytes(); got > 256<<10 {
			t.Fatalf("segments of %d bytes", got)
		}
	})
}
