package store

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// MaxReaders is how many goroutines may read a store's file at once. A goroutine that waits
// in a page fault keeps its processor, so one processor is left for everything else.
func MaxReaders() int { return max(1, runtime.GOMAXPROCS(0)-1) }

// A readerPool lends out a fixed number of readers, which keep their transactions from one
// read to the next. Its mutex is never held during a read.
type readerPool struct {
	size        int
	begun, done atomic.Uint64

	mu       sync.Mutex
	returned sync.Cond
	idle     []*reader
	commits  uint64 // Counts the calls of expire.
	paused   bool
}

func newReaderPool() *readerPool {
	p := &readerPool{size: MaxReaders()}
	p.returned.L = &p.mu
	for range p.size {
		p.idle = append(p.idle, new(reader))
	}
	return p
}

// borrow waits for a reader. If that has a transaction, it shows the file's last commit.
func (p *readerPool) borrow() *reader {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.paused || len(p.idle) == 0 {
		p.returned.Wait()
	}
	r := p.idle[len(p.idle)-1]
	p.idle, r.borrowedAt = p.idle[:len(p.idle)-1], p.commits
	p.begun.Add(1)
	return r
}

// putBack ends the reader's transaction if that is out of date, or might obstruct a remap.
func (p *readerPool) putBack(r *reader) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.tx != nil && (r.borrowedAt != p.commits || !r.file.roomy.Load()) {
		r.release()
	}
	p.idle = append(p.idle, r)
	if p.done.Add(1); p.paused {
		p.returned.Broadcast()
	} else {
		p.returned.Signal()
	}
}

// expire ends the readers' transactions: at once, or when a read under way is over.
func (p *readerPool) expire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.commits++
	for _, r := range p.idle {
		r.release()
	}
}

// pause waits until no reader uses the file, and lends out none until resume. Only the
// store's one writer calls it.
func (p *readerPool) pause() (resume func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.paused = true; len(p.idle) < p.size; {
		p.returned.Wait()
	}
	for _, r := range p.idle {
		r.release()
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.paused = false
		p.returned.Broadcast()
	}
}

// Reads returns how many reads of the file have begun, and how many have ended.
func (s *Store) Reads() (begun, done uint64) {
	done = s.readers.done.Load()
	return s.readers.begun.Load(), done
}

// read calls fn with a reader of the table's bucket. The caller must not hold t.mu.
func (t *Table) read(fn func(*reader) error) error {
	s := t.store
	r := s.readers.borrow()
	defer s.readers.putBack(r)
	s.opts.Hooks.Reading()
	if t.dead.Load() {
		return t.errDead()
	}
	err := r.open(s.file.Load(), t.bucket)
	if err == nil {
		err = fn(r)
	}
	if err != nil && t.dead.Load() {
		return t.errDead() // Its bucket may have gone during the read, which is no damage.
	}
	return t.noteDamage(err)
}
