// Package workers runs short tasks on goroutines that have an owner and a bound.
package workers

import (
	"sync"
	"sync/atomic"
)

// maxIdle is how many workers stay for the next task. Reusing one saves growing
// a new stack for every request.
const maxIdle = 128

// A Pool is safe for concurrent use.
type Pool struct {
	limit      int64
	busy, idle atomic.Int64
	tasks      chan func()

	mu      sync.RWMutex
	closed  bool
	workers sync.WaitGroup
}

// New returns a pool that runs at most limit tasks at once.
func New(limit int) *Pool { return &Pool{limit: int64(limit), tasks: make(chan func())} }

// Go starts task, unless the pool is full or closed. It never blocks.
func (p *Pool) Go(task func()) bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.busy.Add(1) > p.limit || p.closed {
		p.busy.Add(-1)
		return false
	}
	select {
	case p.tasks <- task:
	default:
		p.workers.Go(func() { p.work(task) })
	}
	return true
}

func (p *Pool) work(task func()) {
	for task != nil {
		task()
		task = nil
		p.busy.Add(-1)
		if p.idle.Add(1) <= maxIdle {
			task = <-p.tasks
		}
		p.idle.Add(-1)
	}
}

// Busy counts the tasks that are running.
func (p *Pool) Busy() int { return int(p.busy.Load()) }

// Close takes no more tasks, and waits for those that are running.
func (p *Pool) Close() {
	p.mu.Lock()
	if !p.closed {
		p.closed = true
		close(p.tasks)
	}
	p.mu.Unlock()
	p.workers.Wait()
}
