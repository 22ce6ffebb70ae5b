package vfs

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(t *testing.T, dir string, flag int) *osFile {
	t.Helper()
	f, err := OS{}.OpenFile(filepath.Join(dir, "file"), os.O_CREATE|flag)
	must(t, err)
	t.Cleanup(func() { _ = f.Close() }) // Some tests have closed it.
	return f.(*osFile)
}

// ringDir returns a directory whose files can be written through io_uring.
func ringDir(t *testing.T) string {
	t.Helper()
	var layout ringLayout
	fd, errno := setUpRing(&layout)
	if errno == 0 {
		must(t, unix.Close(int(fd)))
	}
	if errno != 0 || layout.features&featureThreads == 0 {
		t.Skip("this process may not use io_uring, or Linux is older than 5.12")
	}
	dir := t.TempDir()
	if !honoursDsync(dir) {
		t.Skip("the temporary directory is not on ext4, XFS or Btrfs")
	}
	return dir
}

func (r *ring) writes() uint32 { return r.word(r.layout.doneHead).Load() }

func wantContents(t *testing.T, f *osFile, want []byte) {
	t.Helper()
	got, err := os.ReadFile(f.Name())
	if must(t, err); !bytes.Equal(got, want) {
		t.Errorf("the file's %d bytes are not the %d that were written", len(got), len(want))
	}
}

func TestPolledAndBlockingWritesMakeOneFile(t *testing.T) {
	f := create(t, ringDir(t), os.O_RDWR)
	var written []byte
	var polled uint32
	for i := 1; i <= 100; i++ {
		p, wait := bytes.Repeat([]byte{byte(i)}, i*i%9000), Block
		if i%3 > 0 {
			wait, polled = Poll, polled+1
		}
		must(t, f.WriteSynced(p, int64(len(written)), wait))
		written = append(written, p...)
	}
	if got := f.ring.writes(); got != polled {
		t.Errorf("the ring made %d writes, not %d", got, polled)
	}
	ring := f.ring.file
	if must(t, f.Close()); !errors.Is(ring.Close(), os.ErrClosed) {
		t.Error("the ring outlived its file")
	}
	wantContents(t, f, written)
}

func TestPolledWriteLeavesNoPageUnwritten(t *testing.T) {
	f := create(t, ringDir(t), os.O_RDWR)
	for i := range int64(50) {
		must(t, f.WriteSynced(make([]byte, 700), i*700, Poll))
		var pages unix.Cachestat_t
		if err := unix.Cachestat(uint(f.Fd()), &unix.CachestatRange{}, &pages, 0); err != nil {
			t.Skip("Linux counts a file's dirty pages only since 6.5:", err)
		}
		if n := pages.Dirty + pages.Writeback; n > 0 {
			t.Fatalf("write %d returned with %d pages not on the disk", i, n)
		}
	}
}

func TestUnlistedFileSystemGetsPlainSyncs(t *testing.T) {
	dir, err := os.MkdirTemp("/dev/shm", "vfs")
	if err != nil {
		t.Skip("there is no tmpfs to stand for one:", err)
	}
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	f := create(t, dir, os.O_RDWR)
	if must(t, f.WriteSynced([]byte("a"), 0, Poll)); f.ring != nil {
		t.Error("a ring is trusted to sync on tmpfs")
	}
}

func TestWriteThatTheRingRefusesIsMadeWithoutIt(t *testing.T) {
	f := create(t, ringDir(t), os.O_RDWR)
	must(t, f.WriteSynced([]byte("a"), 0, Poll))
	fd := f.ring.fd
	f.ring.fd = f.Fd() // Not a ring, so the kernel refuses.
	must(t, f.WriteSynced([]byte("b"), 1, Poll))
	f.ring.fd = fd
	must(t, f.WriteSynced([]byte("c"), 2, Poll))
	if got := f.ring.writes(); got != 2 {
		t.Errorf("the ring made %d writes, not the first and the third", got)
	}
	wantContents(t, f, []byte("abc"))
}

func TestFailedPolledWriteIsReported(t *testing.T) {
	f := create(t, ringDir(t), os.O_RDONLY)
	if err := f.WriteSynced([]byte("a"), 0, Poll); !errors.Is(err, syscall.EBADF) || f.ring.writes() != 1 {
		t.Fatalf("after %d writes by the ring: %v", f.ring.writes(), err)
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
