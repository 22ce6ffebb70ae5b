package store

import (
	"runtime"
	"slices"
	"sync"
)

// MaxReaders is how many goroutines may read a store's file at once. A goroutine that waits
// in a page fault keeps its processor, so one processor is left for everything else.
func MaxReaders() int { return max(1, runtime.GOMAXPROCS(0)-1) }

// A readerPool lends out a fixed number of readers, which keep their transactions from one
// read to the next. Its mutex is never held during a read.
type readerPool struct {
	all []*reader

	mu       sync.Mutex
	returned sync.Cond
	idle     []*reader
	loans    uint64 // Counts the calls of borrow.
	commits  uint64 // Counts the calls of expire.
	paused   bool
}

func newReaderPool() *readerPool {
	p := new(readerPool)
	p.returned.L = &p.mu
	for range MaxReaders() {
		p.all = append(p.all, new(reader))
	}
	p.idle = slices.Clone(p.all)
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
	p.loans++
	r.loan.Store(p.loans)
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
	if r.loan.Store(0); p.paused {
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
	for p.paused = true; len(p.idle) < len(p.all); {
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

// OldestRead returns a number for the longest read of the file that is under way, or zero if there
// is none. No two reads have one number. It takes no lock.
func (s *Store) OldestRead() (oldest uint64) {
	for _, r := range s.readers.all {
		if loan := r.loan.Load(); loan != 0 && (oldest == 0 || loan < oldest) {
			oldest = loan
		}
	}
	return oldest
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
