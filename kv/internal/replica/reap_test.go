package replica

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/ident"
	"github.com/pogokv/pogokv/kv/internal/knobs"
)

func TestGroupsThatAreSlowToApplyDoSoTogether(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(max(2, runtime.GOMAXPROCS(0))))
	const slow = 3
	c := newCluster(t, 1, 1, slow+1, knobs.Knobs{})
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
