package story

import (
	"sync"
	"sync/atomic"
)

// A gate holds up those who pass while it is shut. The zero value is open.
type gate struct{ opened atomic.Pointer[chan struct{}] }

func (g *gate) shut() (open func()) {
	opened := make(chan struct{})
	g.opened.Store(&opened)
	return sync.OnceFunc(func() { close(opened) })
}

func (g *gate) pass() {
	if opened := g.opened.Load(); opened != nil {
		<-*opened
	}
}

// StallReads holds up every read of bbolt by node i, as cold pages on a slow disk
// would, until release is called. The node cannot stop before that.
func (c *Cluster) StallReads(i int) (release func()) { return c.machine(i).reads.shut() }

// StallFlushes holds up every flush to bbolt by node i, until release is called.
// The node cannot stop before that.
func (c *Cluster) StallFlushes(i int) (release func()) { return c.machine(i).flushes.shut() }
