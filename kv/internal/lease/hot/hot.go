// Package hot holds the cells that a node may hand to a reader without asking
// anyone: demand copies, and cells of the nests that it keeps. A read allocates
// nothing. Reads of a hot key take a lock only after the key has changed, after its
// reads were collected, or after another key has displaced it from its memo.
package hot

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/clock"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// A Lease covers all the entries of one keeper's term, or one holder's epoch.
// Its zero value has lapsed. One goroutine at a time may extend or end it.
type Lease struct {
	Nest       ident.Nest
	mono, wall atomic.Int64
}

// Extend makes the lease last until end, if that is later.
func (l *Lease) Extend(end clock.Instant) {
	if int64(end.Mono) > l.mono.Load() {
		l.wall.Store(end.Wall)
		l.mono.Store(int64(end.Mono))
	}
}

// End gives up the lease. It must not be extended afterwards.
func (l *Lease) End() { l.mono.Store(0) }

// Left returns how long the lease lasts from now. It is valid while positive.
func (l *Lease) Left(now clock.Instant) time.Duration {
	return now.Until(clock.Instant{Mono: time.Duration(l.mono.Load()), Wall: l.wall.Load()})
}

// An Entry is a cell, with the lease under which it may be read. Only its count of reads ever changes.
type Entry struct {
	Key   string
	Cell  cell.Cell
	Lease *Lease
	reads atomic.Int32
}

// maxReads caps an entry's count, since placement needs no more. Past it, readers of a hot key
// no longer write to its entry.
const maxReads = 8

// TakeReads returns how often the entry was read since the last call.
func (e *Entry) TakeReads() int { return int(e.reads.Swap(0)) }

func (e *Entry) size() int64 { return int64(len(e.Key) + len(e.Cell.Value) + 160) }

const (
	stripeCount = 128
	memoCount   = 256
	// maxTouched bounds a stripe's list of entries read since the last CollectRead.
	// Reads of further entries are served and go uncounted.
	maxTouched = 1024
)

type stripe struct {
	mu sync.RWMutex
	// entries is by the hash of the key, which is quicker to search than the key
	// itself. Two keys with one hash displace each other, which only causes a miss.
	entries map[uint64]*Entry
	touched []*Entry
	_       [64]byte // Keeps the memos off the lock's cache line.
	memos   [memoCount]memo
}

// A memo remembers the last hit and the last miss among some hashes, so that the
// readers of a hot key write to no memory that they share. It is filled under the
// read lock and cleared under the write lock, and so never outlives a change.
type memo struct {
	hit  atomic.Pointer[Entry]
	miss atomic.Uint64
}

func (s *stripe) memo(hash uint64) *memo { return &s.memos[hash/stripeCount%memoCount] }

// A Table is safe for concurrent use.
type Table struct {
	clock   *clock.Clock
	seed    maphash.Seed
	limit   int64
	bytes   atomic.Int64
	hits    stripedCounter
	stripes [stripeCount]stripe
	newest  atomic.Uint64
}

// New returns a table that drops entries at random to stay near limit bytes.
// With a limit of zero it drops none.
func New(c *clock.Clock, limit int64) *Table {
	return &Table{clock: c, seed: maphash.MakeSeed(), limit: limit}
}

func (t *Table) stripe(key string) (_ *stripe, hash uint64) {
	hash = maphash.String(t.seed, key)
	return &t.stripes[hash%stripeCount], hash
}

// lookup returns the entry at key or nil, without a lock if the memo has the answer.
func (s *stripe) lookup(key string, hash uint64) *Entry {
	memo := s.memo(hash)
	if memo.miss.Load() == hash {
		return nil
	}
	if e := memo.hit.Load(); e != nil && e.Key == key {
		return e
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	e := s.findLocked(key, hash)
	if e == nil {
		memo.miss.Store(hash)
	} else {
		memo.hit.Store(e)
	}
	return e
}

func (s *stripe) findLocked(key string, hash uint64) *Entry {
	if e := s.entries[hash]; e != nil && e.Key == key {
		return e
	}
	return nil
}

// Find returns the entry at key, whatever the state of its lease, or nil.
func (t *Table) Find(key string) *Entry {
	s, hash := t.stripe(key)
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.findLocked(key, hash)
}

// Read returns the cell at key and counts the read, or nil if none may be served. The
// cell never changes, and is returned by pointer because copying it takes a fifth of a get's time.
func (t *Table) Read(key string) *cell.Cell {
	s, hash := t.stripe(key)
	e := s.lookup(key, hash)
	if e == nil {
		return nil
	}
	// The value is taken first and the lease checked afterwards, so a pause
	// between the two cannot let a stale value through.
	if now := t.clock.Now(); e.Lease.Left(now) <= 0 || e.Cell.Overdue(now.Wall) {
		return nil
	}
	t.hits.add()
	if e.reads.Load() < maxReads && e.reads.Add(1) == 1 {
		s.touch(e)
	}
	return &e.Cell
}

func (s *stripe) touch(e *Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.touched) < maxTouched {
		s.touched = append(s.touched, e)
	} else {
		e.reads.Store(0)
	}
}

// Newest returns the highest version that the table has ever had.
func (t *Table) Newest() uint64 { return t.newest.Load() }

// Put adds e, in place of any entry at its key.
func (t *Table) Put(e *Entry) {
	for old := t.Newest(); old < e.Cell.Version && !t.newest.CompareAndSwap(old, e.Cell.Version); {
		old = t.Newest()
	}
	s, hash := t.stripe(e.Key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if old := s.entries[hash]; old != nil && old.size() == e.size() {
		s.entries[hash] = e
		s.memo(hash).hit.CompareAndSwap(old, e)
		s.memo(hash).miss.CompareAndSwap(hash, 0)
		return
	}
	t.removeLocked(s, hash)
	if t.limit > 0 && t.bytes.Load()+e.size() > t.limit {
		for other := range s.entries {
			if t.removeLocked(s, other); t.bytes.Load()+e.size() <= t.limit {
				break
			}
		}
		if t.bytes.Load()+e.size() > t.limit+t.limit/8 {
			return
		}
	}
	if s.entries == nil {
		s.entries = map[uint64]*Entry{}
	}
	s.entries[hash] = e
	s.memo(hash).miss.CompareAndSwap(hash, 0)
	t.bytes.Add(e.size())
}

// Remove drops the entry at key, and returns it or nil.
func (t *Table) Remove(key string) *Entry {
	s, hash := t.stripe(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.findLocked(key, hash) == nil {
		return nil
	}
	return t.removeLocked(s, hash)
}

func (t *Table) removeLocked(s *stripe, hash uint64) *Entry {
	e := s.entries[hash]
	if e != nil {
		delete(s.entries, hash)
		s.memo(hash).hit.CompareAndSwap(e, nil)
		t.bytes.Add(-e.size())
	}
	return e
}

// CollectRead calls fn, with no lock held, for the entries read since the last call.
func (t *Table) CollectRead(fn func([]*Entry)) {
	for i := range t.stripes {
		s := &t.stripes[i]
		s.mu.Lock()
		touched := s.touched
		s.touched = nil
		s.mu.Unlock()
		if len(touched) > 0 {
			fn(touched)
		}
	}
}

// Hits counts the reads that the table has answered.
func (t *Table) Hits() uint64 { return t.hits.sum() }
