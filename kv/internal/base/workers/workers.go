// Package workers runs short jobs on goroutines that have an owner and a bound. It
// imports nothing of ours.
package workers

import (
	"sync"
	"sync/atomic"
)

// maxIdle is how many workers stay for the next job. Reusing one saves growing
// a new stack for every request.
const maxIdle = 128

// A Pool is safe for concurrent use.
type Pool struct {
	limit      int64
	busy, idle atomic.Int64
	jobs       chan func()

	mu      sync.RWMutex
	closed  bool
	workers sync.WaitGroup
}

// New returns a pool that runs at most limit jobs at once.
func New(limit int) *Pool { return &Pool{limit: int64(limit), jobs: make(chan func())} }

// Go starts job, unless the pool is full or closed. It never blocks.
func (c *Pool) Go(job func()) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.busy.Add(1) > c.limit || c.closed {
		c.busy.Add(-1)
		return false
	}
	select {
	case c.jobs <- job:
	default:
		c.workers.Go(func() { c.work(job) })
	}
	return true
}

func (c *Pool) work(job func()) {
	for job != nil {
		job()
		job = nil
		c.busy.Add(-1)
		if c.idle.Add(1) <= maxIdle {
			job = <-c.jobs
		}
		c.idle.Add(-1)
	}
}

// Busy counts the jobs that are running.
func (c *Pool) Busy() int { return int(c.busy.Load()) }

// Close takes no more jobs, and waits for those that are running.
func (c *Pool) Close() {
	c.mu.Lock()
	if !c.closed {
		c.closed = true
		close(c.jobs)
	}
	c.mu.Unlock()
	c.workers.Wait()
}
