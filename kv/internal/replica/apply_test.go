package replica

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/pogokv/pogokv/kv/internal/base/hooks"
)

func TestSlowApplierDelaysNeitherHeartbeatsNorOtherGroups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 2, hooks.Hooks{})
		n, _ := c.settled()
		c.write(1, 1)
		term, resume := n.status().Term, make(chan struct{})
		n.with(0, func(m *machine) { m.applying.Store(new(func() { <-resume })) })
		done := n.propose(0, "slow=v")
		n.wait(5 * electionTicks)
		n.confirm(1)
		eventually(t, "a round is confirmed", func() bool { return n.confirmed(1) })
		c.put(1, "other", "v")
		if close(resume); !<-done || n.status().Term != term {
			t.Fatalf("the write failed, or there was an election: %+v", n.status())
		}
	})
}

func TestRaftRestartsWhileTheApplierIsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 3, 3, 1, hooks.Hooks{})
		n, _ := c.settled()
		busy, resume := make(chan struct{}, 1), make(chan struct{})
		n.with(0, func(m *machine) { m.applying.Store(new(func() { signal(busy); <-resume })) })
		n.propose(0, "slow=v")
		<-busy
		n.inDriver((*replica).stepDown)
		n.wait(2)
		close(resume)
		c.write(3, 1)
		c.wantAll(c.nodes...) // The machine checks that it is given each entry once.
	})
}

func TestGroupThatSendsASnapshotGetsItsTurnAtABusyLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 2, 1, 2, hooks.Hooks{})
		c.put(0, "k", "old")
		c.put(1, "k", "old")
		n, held, resume := c.leader(0), make(chan struct{}), make(chan struct{})
		defer close(resume)
		hold := sync.OnceFunc(func() { close(held) })
		const busySyncs = 100
		var left atomic.Int32 // Syncs during which the other group gets more to write.
		proposed := make(chan (<-chan bool), 1)
		n.onPoint.Store(new(func(name string) error {
			switch {
			case name == "snapshot/before-send":
				hold()
				<-resume
			case name == "log/before-sync" && left.Load() > 0:
				n.propose(1, fmt.Sprint("k=", left.Load()))
				if left.Add(-1) == busySyncs-1 {
					proposed <- n.propose(0, "k=new")
				}
			}
			return nil
		}))
		c.addLearner(c.nodes[1])
		<-held

		var waited atomic.Int32
		n.with(0, func(m *machine) { m.applying.Store(new(func() { waited.Store(busySyncs - left.Load()) })) })
		left.Store(busySyncs)
		n.propose(1, "k=first")
		if ok := <-<-proposed; !ok || waited.Load() > 4 {
			t.Errorf("the write waited for %d syncs; applied: %v", waited.Load(), ok)
		}
	})
}
