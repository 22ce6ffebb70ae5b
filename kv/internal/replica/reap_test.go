package replica

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

func TestGroupsThatAreSlowToApplyDoSoTogether(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(max(2, runtime.GOMAXPROCS(0))))
	const slow = 3
	c := newCluster(t, 1, 1, slow+1, hooks.Hooks{})
	for nest := range ident.Nest(slow + 1) {
		c.put(nest, "k", "old")
	}
	// While one write holds up the log, the others gather in the next batch.
	n, held, resume := c.leader(0), make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() { close(held); <-resume })
	n.at("log/before-sync", func() error { hold(); return nil })
	writes := []<-chan bool{n.propose(slow, "k=first")}
	<-held

	var inside atomic.Int32
	met := make(chan struct{})
	meet := sync.OnceFunc(func() { close(met) })
	for nest := range ident.Nest(slow) {
		n.with(nest, func(m *machine) {
			m.applying = func() {
				defer inside.Add(-1)
				if inside.Add(1) > 1 {
					meet()
				}
				select {
				case <-met:
				case <-time.After(2 * time.Second): // The first is alone, and so calls for help.
				}
			}
		})
		writes = append(writes, n.propose(nest, "k=new"))
	}
	close(resume)
	for _, done := range writes {
		if !<-done {
			t.Error("a write failed")
		}
	}
	select {
	case <-met:
	default:
		t.Error("the groups applied one at a time")
	}
}

func TestGroupThatSendsASnapshotGetsItsTurnAtABusyLog(t *testing.T) {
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
	n.with(0, func(m *machine) { m.applying = func() { waited.Store(busySyncs - left.Load()) } })
	left.Store(busySyncs)
	n.propose(1, "k=first")
	if ok := <-<-proposed; !ok || waited.Load() > 4 {
		t.Errorf("the write waited for %d syncs; applied: %v", waited.Load(), ok)
	}
}
