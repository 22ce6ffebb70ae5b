package replica

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

func TestNodeWithAStalledDiskGivesUpItsNests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 1, hooks.Hooks{})
		leader, _ := c.settled()
		release := leader.disk.Hang()
		defer release()
		if c.outcome(leader.propose(0, "hung=v")) {
			t.Fatal("a write was acknowledged with no sync")
		}
		if c.write(2, 10); leader.leads(0) {
			t.Fatal("it leads again")
		}
		release()
		c.wantAll(c.nodes...)
	})
}

func TestLeaderWhoseStoreIsStuckGivesUpItsNests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 1, hooks.Hooks{FlushBytes: 4 << 10})
		n, _ := c.settled()
		flush := make(chan struct{})
		defer close(flush)
		n.at("flush/before-commit", func() error { <-flush; return nil })
		for !n.store.Full() {
			c.write(1, 2000)
		}
		eventually(t, "it gives up", func() bool {
			g := n.group(0)
			must(t, g.call(func(r *replica) error { r.driver.watchDisk(true, false); return nil })) // Hastens the wait.
			return !n.leads(0)
		})
		c.write(1, 1)
	})
}

// hang makes n's next sync wait, until release is called or the test ends.
func (n *node) hang() (release func()) {
	release = n.disk.Hang()
	n.c.t.Cleanup(release)
	return release
}

// outcome reports whether a proposal was acknowledged.
func (c *cluster) outcome(done <-chan bool) (acknowledged bool) {
	c.t.Helper()
	select {
	case acknowledged = <-done:
	case <-time.After(patience):
		c.t.Fatal("a write was neither acknowledged nor given up")
	}
	return acknowledged
}

// awaitStalled returns once n has acted on finding its disk stalled.
func (n *node) awaitStalled() {
	n.c.t.Helper()
	g := n.group(0)
	eventually(n.c.t, "the disk counts as stalled", func() (hung bool) {
		must(n.c.t, g.call(func(r *replica) error { hung = r.driver.stall.severe(); return nil }))
		return hung
	})
	n.wait(2)
}

func TestLeaderWaitsOutAStallOfEveryDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 1, hooks.Hooks{})
		leader, others := c.settled()
		term := leader.status().Term
		releaseLeader, releaseFirst, releaseSecond := leader.hang(), others[0].hang(), others[1].hang()
		done := leader.propose(0, "k=v")
		leader.awaitStalled()
		releaseFirst()
		releaseSecond()
		leader.wait(5) // Disks do not come back at the same moment.
		if releaseLeader(); !c.outcome(done) {
			t.Fatal("the write was given up")
		}
		if !leader.leads(0) || leader.status().Term != term {
			t.Fatal("there was an election")
		}
	})
}

func TestStalledLeaderGivesUpOnceTheOthersHaveRecovered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 1, hooks.Hooks{})
		leader, others := c.settled()
		leader.hang()
		release := others[0].hang()
		done := leader.propose(0, "k=v")
		if leader.awaitStalled(); !leader.leads(0) {
			t.Fatal("it gave up for one sound voter of three")
		}
		if release(); c.outcome(done) {
			t.Fatal("a write was acknowledged with no sync")
		}
		c.write(1, 1)
	})
}

// cutLink drops the messages between two nodes.
func (c *cluster) cutLink(a, b *node) {
	c.pass(func(m *message) bool {
		ends := []ident.Node{ID(m.from).Node(), ID(m.to).Node()}
		return !slices.Contains(ends, a.id) || !slices.Contains(ends, b.id)
	})
}

func TestSilentVotersStallEndsWithTheLeaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 1, hooks.Hooks{})
		leader, others := c.settled()
		g := leader.group(0)
		stalled := func() (ticks int) {
			must(t, g.call(func(r *replica) error { ticks = r.peers().find(makeID(others[0].id, 0)).stalled; return nil }))
			return ticks
		}
		release := leader.hang()
		others[0].hang()
		leader.propose(0, "k=v")
		eventually(t, "the follower reports its stall", func() bool { return stalled() > 0 })
		c.cutLink(leader, others[0])
		leader.wait(2)
		release()
		eventually(t, "its stall is forgotten", func() bool { return stalled() == 0 })
	})
}

func TestStalledLeaderGivesUpForAVoterThatItCannotHear(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 1, hooks.Hooks{})
		leader, others := c.settled()
		c.cutLink(leader, others[1])
		leader.hang()
		if c.outcome(leader.propose(0, "k=v")) {
			t.Fatal("a write was acknowledged with no sync")
		}
		c.write(1, 1)
	})
}

func TestStalledLeaderGivesUpInAJointConfigurationThatTheOthersHaveLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 4, 3, 1, hooks.Hooks{})
		leader, others := c.settled()
		fresh := c.addLearner(c.nodes[3])
		c.write(1, 1)
		c.wantAll(c.nodes...)
		hung := make(chan func(), 1)
		leader.at("config/applied", sync.OnceValue(func() error { hung <- leader.disk.Hang(); return nil }))
		ctx, cancel := context.WithTimeout(c.ctx, patience)
		defer cancel()
		err := leader.group(0).Swap(ctx, fresh, makeID(others[0].id, 0))
		if len(hung) == 0 {
			t.Fatal("the swap did not begin:", err)
		}
		defer (<-hung)()
		eventually(t, "it gives up", func() bool { return !leader.leads(0) })
		c.write(1, 1)
	})
}

func TestStallIsSharedOnlyIfSoundVotersAreNoMajority(t *testing.T) {
	for _, c := range []struct {
		name    string
		config  Config
		stalled []ID
		want    bool
	}{
		{"alone of two", Config{Voters: []ID{1, 2}}, nil, false},
		{"both of two", Config{Voters: []ID{1, 2}}, []ID{2}, true},
		{"two of three", Config{Voters: []ID{1, 2, 3}}, []ID{3}, true},
		{"two of five", Config{Voters: []ID{1, 2, 3, 4, 5}}, []ID{2}, false},
		{"three of five", Config{Voters: []ID{1, 2, 3, 4, 5}}, []ID{2, 5}, true},
		{"with a learner", Config{Voters: []ID{1, 2, 3}, Learners: []ID{4}}, []ID{4}, false},
		{"beside a sound learner", Config{Voters: []ID{1, 2, 3}, Learners: []ID{4}}, []ID{2}, true},
		{"with an outgoing voter", Config{Voters: []ID{1, 2, 4}, Outgoing: []ID{1, 2, 3}}, []ID{3}, false},
		{"beside a sound outgoing voter", Config{Voters: []ID{1, 2, 4}, Outgoing: []ID{1, 2, 3}}, []ID{2}, true},
	} {
		var peers peerList
		peers.follow(c.config, 1, 0, false)
		for _, id := range c.stalled {
			peers.find(id).stalled = maxSyncTicks
		}
		if got := (stall{log: maxSyncTicks}).isShared(peers, c.config); got != c.want {
			t.Errorf("%s: %v, want %v", c.name, got, c.want)
		}
	}
}

func TestStallOutlastsOnlyWhatAPeerSharedOfIt(t *testing.T) {
	for _, c := range []struct {
		name     string
		reported func(tick int) uint64 // By the peer, in each tick of our stall.
		want     int                   // The first tick at which ours is clearly worse.
	}{
		{"idle", func(int) uint64 { return 0 }, 20},
		{"slow at every sync", func(tick int) uint64 { return uint64(tick % 7) }, 32},
		{"stalled for 3 s", stalledUntil(30, 0), 80},
		{"stalled for a minute", stalledUntil(600, 0), 700},
		{"ending a long stall as ours begins", stalledUntil(2, 600), 24},
	} {
		s, overlap := stall{}, 0
		for !s.outlasts(overlap) && s.log < 1000 {
			s.log++
			overlap = s.overlap(overlap, c.reported(s.log), 0)
		}
		if s.log != c.want {
			t.Errorf("beside a peer that is %s: tick %d, want %d", c.name, s.log, c.want)
		}
	}
}

func TestPeersFullStoreCountsOnlyBesideAFullStore(t *testing.T) {
	if got := (stall{log: 50}).overlap(0, 3, 40); got != 3 {
		t.Errorf("beside a stalled log: %d ticks, want 3", got)
	}
	if got := (stall{store: 50}).overlap(0, 3, 40); got != 40 {
		t.Errorf("beside a full store: %d ticks, want 40", got)
	}
}

func stalledUntil(end, before int) func(int) uint64 {
	return func(tick int) uint64 {
		if tick > end {
			return 0
		}
		return uint64(before + tick)
	}
}
