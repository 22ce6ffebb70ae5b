package wal

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pogokv/pogokv/kv/internal/base/knobs"
)

// polled opens a log that has made one write through its ring.
func polled(t *testing.T, dir string) *Log {
	t.Helper()
	var layout ringLayout
	fd, errno := setUpRing(&layout)
	if errno == 0 {
		must(t, unix.Close(int(fd)))
	}
	if errno != 0 || layout.features&featureThreads == 0 {
		t.Skip("this process may not use io_uring, or Linux is older than 5.12")
	}
	if !honoursDsync(dir) {
		t.Skip("the temporary directory is not on ext4, XFS or Btrfs")
	}
	l, _ := open(t, dir, &knobs.Knobs{})
	l.Poll(true)
	must(t, l.Append(one(1, 500)))
	if l.ring == nil {
		t.Fatal("the system has rings, and the log opened none")
	}
	return l
}

func (r *ring) writes() uint32 { return r.word(r.layout.doneHead).Load() }

func TestPolledAndPlainBatchesMakeOneLog(t *testing.T) {
	dir := t.TempDir()
	l, wanted := polled(t, dir), uint32(1)
	const batches = 200
	for i := uint64(2); i <= batches; i++ {
		l.Poll(i%3 > 0)
		if i%3 > 0 {
			wanted++
		}
		must(t, l.Append(one(i, int(i*i%9000)))) // Some are larger than a segment.
	}
	if got := l.ring.writes(); got != wanted {
		t.Errorf("the ring made %d writes, not %d", got, wanted)
	}
	file := l.ring.file
	if l.Abort(); !errors.Is(file.Close(), os.ErrClosed) {
		t.Error("the ring outlived its log")
	}
	if _, states := open(t, dir, &knobs.Knobs{}); last(states) != batches {
		t.Errorf("replayed %d of %d batches", last(states), batches)
	}
}

func TestPolledBatchLeavesNoPageUnwritten(t *testing.T) {
	l := polled(t, t.TempDir())
	unwritten := func() uint64 {
		var pages unix.Cachestat_t
		if err := unix.Cachestat(uint(l.file.(dataFile).Fd()), &unix.CachestatRange{}, &pages, 0); err != nil {
			t.Skip("Linux counts a file's dirty pages only since 6.5:", err)
		}
		return pages.Dirty + pages.Writeback
	}
	for i := range uint64(50) {
		must(t, l.Append(one(i+2, 700)))
		if n := unwritten(); n > 0 {
			t.Fatalf("batch %d was acknowledged with %d pages not on the disk", i+2, n)
		}
	}
}

func TestUnlistedFileSystemGetsPlainSyncs(t *testing.T) {
	dir, err := os.MkdirTemp("/dev/shm", "wal")
	if err != nil {
		t.Skip("there is no tmpfs to stand for one:", err)
	}
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	l, _ := open(t, dir, &knobs.Knobs{})
	l.Poll(true)
	if must(t, l.Append(one(1, 500))); l.ring != nil {
		t.Error("the log trusts a ring to sync on tmpfs")
	}
}

func TestBatchThatTheRingRefusesIsWrittenWithoutIt(t *testing.T) {
	dir := t.TempDir()
	l := polled(t, dir)
	fd := l.ring.fd
	l.ring.fd = l.file.(dataFile).Fd() // No ring.
	must(t, l.Append(one(2, 500)))
	l.ring.fd = fd
	must(t, l.Append(one(3, 500)))
	if got := l.ring.writes(); got != 2 {
		t.Errorf("the ring made %d writes, not the first and the third", got)
	}
	l.Abort()
	if _, states := open(t, dir, &knobs.Knobs{}); last(states) != 3 {
		t.Errorf("replayed %d of 3 batches", last(states))
	}
}

func TestFailedPolledWriteStopsTheLog(t *testing.T) {
	l := polled(t, t.TempDir())
	readOnly, err := l.open(l.current().number, os.O_RDONLY)
	must(t, err)
	writable := l.file
	l.file = readOnly
	err = l.Append(one(2, 500))
	l.file = writable
	must(t, readOnly.Close())
	if !errors.Is(err, syscall.EBADF) || l.ring.writes() != 2 {
		t.Fatalf("after %d writes by the ring: %v", l.ring.writes(), err)
	}
	if again := l.Append(one(2, 500)); !errors.Is(again, err) {
		t.Errorf("the next batch: %v", again)
	}
}

func TestOnlyAWholeWriteCountsAndNoFaultIsTriedAgain(t *testing.T) {
	for result, want := range map[int32]error{
		100: nil, 99: errNotTaken, 0: errNotTaken, -int32(unix.ECANCELED): errNotTaken, -int32(unix.EINTR): errNotTaken,
		-int32(unix.EIO): syscall.EIO, -int32(unix.ENOSPC): syscall.ENOSPC,
	} {
		if got := outcome(result, 100, "log"); !errors.Is(got, want) {
			t.Errorf("a result of %d for 100 bytes gives %v, not %v", result, got, want)
		}
	}
}
