package store

import (
	"cmp"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	spaceInterval = 2 * time.Second
	// A quarter of the file system, within these bounds, is kept for the log,
	// for flushing what was already accepted, and for deletes, which need pages
	// before they free any.
	minReserve, maxReserve = 4 << 20, 256 << 20
	// minFlushBytes is as far as the buffer shrinks as the disk fills.
	minFlushBytes = 256 << 10
)

// Usage is the size of the file, and how much of that holds nothing.
type Usage struct{ FileBytes, FreeBytes uint64 }

// space is what the store knows of the room on its disk.
type space struct {
	spaceMu  sync.Mutex
	usage    Usage
	scatter  scatter
	reusable int64 // Free pages. Unlike the file's unused tail, they own disk blocks.

	diskFree atomic.Int64
	reserve  atomic.Int64
	room     atomic.Int64 // What may be used before the reserve. It can be negative.
	flushAt  atomic.Int64 // The buffered cost that starts a flush.
	spillAt  atomic.Int64 // The cost at which a staging is written out. Its writes are not scattered.
}

// Usage describes the file as of the last commit.
func (s *Store) Usage() Usage {
	s.spaceMu.Lock()
	defer s.spaceMu.Unlock()
	return s.usage
}

// LowOnSpace reports that too little room is left to grow safely. Free pages in
// the file count as room, so deleting helps. It takes no lock.
func (s *Store) LowOnSpace() bool {
	// Buffered writes will fill pages about half.
	return s.room.Load() < 2*s.buffered.Load()
}

// Reserve returns how much of the disk is kept back for the log, for flushing
// and for deletes.
func (s *Store) Reserve() int64 { return s.reserve.Load() }

// maxGrowth keeps a step of the file's growth from taking the log's share of the
// reserve, which deleting keys would not give back.
func (s *Store) maxGrowth() int64 { return max(s.reserve.Load()/16, minGrowth) }

// measureFile updates the figures of the file's size. It is called after each commit, under writeMu.
func (s *Store) measureFile() {
	f := s.file.Load()
	if info, err := f.handle.Stat(); err == nil {
		size, used := info.Size(), info.Size()
		if tx, err := f.begin(false); err == nil {
			used = min(size, tx.Size())
			f.end(tx)
		}
		f.roomy.Store(2*size+commitSlack < f.mapped)
		stats := f.db.Stats()
		s.spaceMu.Lock()
		s.reusable = int64(stats.FreePageN+stats.PendingPageN) * pageBytes
		s.usage = Usage{FileBytes: uint64(size), FreeBytes: uint64(size - used + s.reusable)}
		s.spaceMu.Unlock()
	}
	s.measureDisk()
}

// measureScatter notes how many pages a flush has changed for writes of the given cost.
func (s *Store) measureScatter(cost, pages int64) {
	s.spaceMu.Lock()
	s.scatter.note(cost, pages)
	s.spaceMu.Unlock()
	s.measureDisk()
}

func (s *Store) measureDisk() {
	s.spaceMu.Lock()
	defer s.spaceMu.Unlock()
	const plenty = math.MaxInt64 / 4
	free, total, err := diskSpace(s.opts.Dir)
	if fake := s.opts.Hooks.FreeSpace; fake != nil {
		free = min(fake(), plenty)
		total = free + s.usage.FileBytes
	} else if err != nil || total == 0 {
		free, total = plenty, plenty // The file system does not say.
	}
	diskFree, reserve := int64(min(free, plenty)), int64(min(max(total/4, minReserve), maxReserve))
	room := diskFree + s.reusable - reserve
	logRoom := diskFree - reserve/4 // The log cannot use the file's free pages.
	if logRoom < 0 {
		room = min(room, logRoom)
	}
	s.diskFree.Store(diskFree)
	s.reserve.Store(reserve)
	s.room.Store(room)
	// Half of the buffer starts a flush. Scattered writes and a full disk make it less.
	half := s.opts.Memory.WriteBuffer() / 2
	// Until the next flush measures again, the log grows as much as the buffer.
	spillAt := min(int64(cmp.Or(s.opts.Hooks.FlushBytes, half)), max(min(room, logRoom)/8, minFlushBytes))
	s.spillAt.Store(spillAt)
	maxPages := min(int64(s.opts.Memory.FlushPages()), reserve) / pageBytes // Each needs a free page in the file too.
	inUse := int64(s.usage.FileBytes-s.usage.FreeBytes) / pageBytes
	flushAt := min(spillAt, s.scatter.flushBytes(len(*s.tables.Load()), inUse, maxPages, int64(half)))
	if s.flushAt.Swap(flushAt) != flushAt && s.buffered.Load() > 0 {
		signal(s.wake) // Full may have changed either way; a flush tells the consumer.
	}
}
