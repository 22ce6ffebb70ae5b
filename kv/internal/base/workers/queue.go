package workers

import "sync"

// A Queue runs jobs in order of arrival, on a fixed number of goroutines. It is safe for
// concurrent use.
type Queue struct {
	jobs    chan func()
	mu      sync.RWMutex // Keeps Close from closing jobs during a send.
	closed  bool
	workers sync.WaitGroup
}

// NewQueue starts the workers. At most waiting jobs wait for them.
func NewQueue(workers, waiting int) *Queue {
	q := &Queue{jobs: make(chan func(), waiting)}
	for range workers {
		q.workers.Go(func() {
			for job := range q.jobs {
				job()
			}
		})
	}
	return q
}

// Add queues job, unless the queue is full or closed. It never blocks.
func (q *Queue) Add(job func()) bool {
	q.mu.RLock()
	defer q.mu.RUnlock()
	if q.closed {
		return false
	}
	select {
	case q.jobs <- job:
		return true
	default:
		return false
	}
}

// Close takes no more jobs, and waits until those that it has are done.
func (q *Queue) Close() {
	q.mu.Lock()
	if !q.closed {
		q.closed = true
		close(q.jobs)
	}
	q.mu.Unlock()
	q.workers.Wait()
}
