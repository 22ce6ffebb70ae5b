package wal

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"syscall"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/disk/vfs"
)

const (
	// A log starts small, so that a short-lived process pays little for it.
	firstSegmentBytes = 128 << 10
	segmentGrowth     = 4
	minSegmentBytes   = 4 << 10
	// segmentsPerCut is how many segments fill before a cut is due, if that cut must first flush the store.
	segmentsPerCut = 4
	// maxIdleBuffer is the most memory kept from one batch for the next.
	maxIdleBuffer = 4 << 20
)

// A Log is for one goroutine at a time, except for Bytes. After an error it
// writes nothing more, since a failed sync may have lost any unsynced page.
type Log struct {
	folder
	hooks        *hooks.Hooks
	segmentBytes int

	live     []segment // Those in use, oldest first. The last is open as file.
	file     vfs.File
	offset   int
	sequence uint64
	oldest   uint64
	cut      []segment  // No longer needed, and kept to be written over.
	spare    chan spare // Not nil once the next segment is being made.
	buffer   []byte
	err      error

	wait vfs.Wait // How Append waits for the disk.

	sinceCut, cutBytes int // Bytes written since the last cut, and by it.
	bytes              atomic.Int64
}

type spare struct {
	segment
	err error
}

// Open opens or creates the log in dir, with segments of up to segmentBytes,
// and drops a torn last batch. All that it returns is synced.
func Open(dir string, segmentBytes int, h *hooks.Hooks) (*Log, States, error) {
	l := &Log{folder: folder{dir, h.FS()}, hooks: h, segmentBytes: aligned(max(segmentBytes, minSegmentBytes))}
	s, err := l.inventory()
	if err != nil {
		return nil, nil, err
	}
	if len(s.live) == 0 {
		err = l.begin()
	} else {
		err = l.resume(s)
	}
	if err != nil {
		l.Abort()
		return nil, nil, l.fail(err)
	}
	l.oldest = l.live[0].number
	return l, s.states, nil
}

func (l *Log) begin() error {
	if err := l.fs.MkdirAll(l.dir); err != nil {
		return err
	}
	if err := l.fs.SyncDir(filepath.Dir(l.dir)); err != nil {
		return err
	}
	first, err := l.create(1, min(firstSegmentBytes, l.segmentBytes))
	if err != nil {
		return err
	}
	return l.enter(first)
}

func (l *Log) resume(s inventory) (err error) {
	l.live, l.offset, l.sequence, l.sinceCut = s.live, s.last.end, s.sequence, s.bytes
	for _, seg := range l.live {
		l.bytes.Add(int64(seg.size))
	}
	_ = l.fs.Remove(filepath.Join(l.dir, draftName)) // Seldom there, and harmless.
	if l.file, err = l.open(l.current().number); err != nil {
		return err
	}
	if err := writeZeros(l.file, s.last.end, s.last.tornEnd); err != nil {
		return err
	}
	// The last batch may be in the kernel's cache only: the process was killed, or its
	// sync failed. After a failure Linux takes the pages for clean, so that a sync alone
	// would not write them. All earlier batches were synced before the last was written.
	if _, err := l.file.WriteAt(s.last.tail, int64(s.last.end-len(s.last.tail))); err != nil {
		return err
	}
	if err := inOrder(l.file.Sync, l.markEnd); err != nil {
		return err
	}
	if err := l.remove(s.needless...); err != nil {
		return err
	}
	return l.fs.SyncDir(l.dir)
}

func (l *Log) current() *segment { return &l.live[len(l.live)-1] }

// enter makes s the segment that is written.
func (l *Log) enter(s segment) error {
	file, err := l.open(s.number)
	if err != nil {
		return err
	}
	if l.file != nil {
		err = l.file.Close()
	}
	l.live, l.file, l.offset = append(l.live, s), file, headerSize
	l.bytes.Add(int64(s.size))
	return err
}

// Bytes returns the size of the segments that are in use, or kept for that.
func (l *Log) Bytes() uint64 { return uint64(l.bytes.Load()) }

// Poll chooses how Append waits for the disk: through Go's poller (see vfs.Poll), or in a
// blocking system call.
func (l *Log) Poll(on bool) { l.wait = vfs.Wait(on) }

// Append writes records as one batch, and syncs it.
func (l *Log) Append(records []Record) error {
	if l.err != nil {
		return l.err
	}
	frame, body := l.encode(records)
	return l.fail(inOrder(
		func() error { return l.makeRoom(len(frame) + headerSize) }, // With the end mark.
		l.point("log/before-write"),
		func() error { return l.file.WriteSynced(frame, l.seal(frame, body), l.wait) },
		l.markEnd,
		l.point("log/after-sync"),
	))
}

// markEnd follows a sync. It writes an end mark where the next batch will go, and does
// not sync it: the mark only shows that the batch before it was not torn.
func (l *Log) markEnd() error {
	_, err := l.file.WriteAt(endMark(l.sequence+1, l.current().segmentSeal, l.offset), int64(l.offset))
	return err
}

// WantsCut reports whether enough has been written to be worth a Cut, and the
// flush that comes before it.
func (l *Log) WantsCut() bool { return l.grownBy(segmentsPerCut) }

// WantsCutAfterFlush reports whether enough has been written to be worth a Cut if the
// store has just flushed for its own reasons.
func (l *Log) WantsCutAfterFlush() bool { return l.grownBy(segmentsPerCut / 2) }

func (l *Log) grownBy(segments int) bool {
	return len(l.live) > 1 && l.sinceCut >= max(segments*l.segmentBytes, l.cutBytes)
}

// Cut appends records, among which must be a whole one for every replica that
// still matters, and gives up the segments before them.
func (l *Log) Cut(records []Record) error {
	before := l.sinceCut
	if err := l.Append(records); err != nil {
		return err
	}
	l.cutBytes, l.sinceCut = l.sinceCut-before, 0
	l.oldest = l.current().number
	if err := l.Append(nil); err != nil {
		return err
	}
	for l.live[0].number < l.oldest {
		if err := inOrder(l.point("log/before-cut"), func() error { return l.giveUp(l.live[0]) }); err != nil {
			return l.fail(err)
		}
		l.live = l.live[1:]
	}
	return nil
}

// giveUp keeps a freed segment for reuse, or deletes it if enough are kept to last until
// the next cut.
func (l *Log) giveUp(s segment) error {
	if s.size == l.segmentBytes && len(l.cut) < segmentsPerCut {
		l.cut = append(l.cut, s)
		return nil
	}
	l.bytes.Add(-int64(s.size))
	return l.remove(s.number)
}

func (l *Log) dropCut() {
	for _, s := range l.cut {
		l.bytes.Add(-int64(s.size))
		_ = l.remove(s.number) // Otherwise Open removes it.
	}
	l.cut = nil
}

// Close closes the log. If the log has grown, Close first replaces it by records, as Cut
// does, in a small segment that is quick to open.
func (l *Log) Close(records []Record) error {
	defer l.Abort()
	defer l.dropCut()
	l.dropSpare()
	if l.err != nil {
		return l.err
	}
	small := min(firstSegmentBytes, l.segmentBytes)
	if len(l.live) == 1 && l.current().size <= small {
		// This batch need not be synced: if it is lost, nothing is.
		frame, body := l.encode(nil)
		_, err := l.file.WriteAt(frame, l.seal(frame, body))
		return l.fail(err)
	}
	s, err := l.create(l.current().number+1, small)
	if err == nil {
		err = l.enter(s)
	}
	if err != nil {
		return l.fail(err)
	}
	return l.Cut(records)
}

// Abort closes the log and writes nothing.
func (l *Log) Abort() {
	l.dropSpare()
	if l.file != nil {
		_ = l.file.Close() // All that was acknowledged is synced.
		l.file = nil
	}
}

func (l *Log) dropSpare() {
	if l.spare != nil {
		_ = l.remove((<-l.spare).number) // Otherwise Open removes it.
		l.spare = nil
	}
}

// encode returns a padded batch with room for its header, and its body.
func (l *Log) encode(records []Record) (frame, body []byte) {
	var zeros [headerSize]byte
	w := codec.Writer{B: append(l.buffer[:0], zeros[:]...)}
	for i := range records {
		records[i].write(&w)
	}
	end := len(w.B)
	frame = append(w.B, zeros[:aligned(end)-end]...)
	if cap(frame) <= maxIdleBuffer {
		l.buffer = frame
	}
	return frame, frame[headerSize:end]
}

// makeRoom moves on to the next segment if n bytes do not fit in this one. It
// never waits for that segment to be made.
func (l *Log) makeRoom(n int) error {
	s := *l.current()
	if l.spare == nil && l.offset+n > s.size/2 {
		l.makeSpare(s)
	}
	if l.offset+n <= s.size || l.offset == headerSize {
		return nil
	}
	select {
	case next := <-l.spare:
		l.spare = nil
		if next.err != nil {
			return next.err
		}
		return inOrder(l.point("log/before-rotate"), func() error { return l.enter(next.segment) })
	default:
		return nil
	}
}

// makeSpare starts to make the segment that follows s.
func (l *Log) makeSpare(s segment) {
	produce := func() (segment, error) { return l.create(s.number+1, min(s.size*segmentGrowth, l.segmentBytes)) }
	if len(l.cut) > 0 {
		old := l.cut[0]
		l.cut = l.cut[1:]
		l.bytes.Add(-int64(old.size))
		produce = func() (segment, error) { return l.reuse(old, s.number+1) }
	}
	next := make(chan spare, 1)
	l.spare = next
	go func() {
		made, err := produce()
		next <- spare{made, err}
	}()
}

// seal fills in a batch's header, and returns the offset at which to write the batch.
func (l *Log) seal(frame, body []byte) (offset int64) {
	s, offset := l.current(), int64(l.offset)
	l.sequence++
	batch{l.sequence, l.oldest, body}.putHeader(frame, s.segmentSeal, l.offset)
	l.offset += len(frame)
	l.sinceCut += len(frame)
	if end := l.offset + headerSize; end > s.size { // With the end mark.
		l.bytes.Add(int64(end - s.size))
		s.size = end
	}
	return offset
}

func (l *Log) point(name string) func() error {
	return func() error { return l.hooks.At(name) }
}

func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// fail stops the log if err is not nil, and returns the error to report.
func (l *Log) fail(err error) error {
	switch {
	case err == nil:
	case isDiskFull(err):
		l.err = fmt.Errorf("%w: writing the log in %s: %w; free some space and start the node again", fault.ErrNoSpace, l.dir, err)
	default:
		l.err = fmt.Errorf("writing the log in %s: %w", l.dir, err)
	}
	return l.err
}

func isDiskFull(err error) bool {
	const handleDiskFull, diskFull = syscall.Errno(39), syscall.Errno(112)
	if runtime.GOOS == "windows" && (errors.Is(err, handleDiskFull) || errors.Is(err, diskFull)) {
		return true
	}
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
