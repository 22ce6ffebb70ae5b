package memnet

import (
	"sync"
	"time"
)

// A bell wakes the one goroutine that waits at an end of a pipe, to look at the pipe
// again. It may ring for no reason. The network's mutex guards it.
type bell struct {
	rung  chan struct{}
	timer *time.Timer
	due   time.Time // When the timer is set to fire, or zero.
}

func newBell() *bell {
	b := &bell{rung: make(chan struct{}, 1), timer: time.NewTimer(time.Hour)}
	b.timer.Stop()
	return b
}

func (b *bell) ring() {
	select {
	case b.rung <- struct{}{}:
	default:
	}
}

// ringBy ends the present wait at t, unless it ends before.
func (b *bell) ringBy(t time.Time) {
	switch {
	case passed(t):
		b.ring()
	case b.due.IsZero() || t.Before(b.due):
		b.due = t
		b.timer.Reset(time.Until(t))
	}
}

// wait releases mu until the bell rings or the given time comes. The zero time never does.
func (b *bell) wait(mu *sync.Mutex, until time.Time) {
	b.timer.Stop()
	if b.due = (time.Time{}); !until.IsZero() {
		b.ringBy(until)
	}
	mu.Unlock()
	defer mu.Lock()
	select {
	case <-b.rung:
	case <-b.timer.C:
	}
}
