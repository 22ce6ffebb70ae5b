package vfs

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A ring makes one synced write at a time through io_uring, and hears of its end
// from Go's network poller. A thread that blocks instead wakes the runtime's
// monitor, which then polls every 20 µs; on few cores that takes a sixth of a
// cluster's throughput.
//
// The write goes through the page cache, on a kernel thread of this process. So
// it never blocks its caller's thread, and cannot outlive the process and its
// lock on the directory, as a direct write could.
type ring struct {
	file     *os.File
	conn     syscall.RawConn
	fd       uintptr
	layout   ringLayout
	queues   []byte // The heads and tails of both queues, and the completions.
	requests []byte
	finished func(uintptr) bool // hasCompletion, made once.
}

// These follow linux/io_uring.h.
const (
	opWrite         = 23
	onWorker        = 1 << 4 // IOSQE_ASYNC
	featureOneMap   = 1 << 0
	featureThreads  = 1 << 9 // IORING_FEAT_NATIVE_WORKERS, since Linux 5.12.
	requestsOffset  = 0x10000000
	completionBytes = 16
)

// ringLayout is io_uring_params. The fields from submitTail on are offsets.
type ringLayout struct {
	_, completions uint32
	_              [3]uint32
	features       uint32
	_              [5]uint32
	submitTail     uint32
	_              [4]uint32
	submitArray    uint32
	_              [3]uint32
	doneHead       uint32
	doneTail       uint32
	_              [3]uint32
	doneArray      uint32
	_              [4]uint32
}

// request is io_uring_sqe.
type request struct {
	op, flags       uint8
	_               uint16
	fd              int32
	offset, address uint64
	length, how     uint32
	_               [4]uint64
}

// setUpRing asks the kernel for a ring of one request.
func setUpRing(layout *ringLayout) (fd uintptr, errno syscall.Errno) {
	// A filter on system calls may answer an unlisted one by killing the process.
	if status, _ := os.ReadFile("/proc/self/status"); !bytes.Contains(status, []byte("\nSeccomp:\t0\n")) {
		return 0, unix.EPERM
	}
	fd, _, errno = unix.Syscall(unix.SYS_IO_URING_SETUP, 1, uintptr(unsafe.Pointer(layout)), 0)
	return fd, errno
}

// honoursDsync reports whether path is on a file system that is known to sync a
// write that asks for it. Each must see to that itself, and FUSE with direct I/O
// acknowledges such a write without any sync.
func honoursDsync(path string) bool {
	var fs unix.Statfs_t
	if unix.Statfs(path, &fs) != nil {
		return false
	}
	kind := uint32(fs.Type)
	return kind == unix.EXT4_SUPER_MAGIC || kind == unix.XFS_SUPER_MAGIC || kind == unix.BTRFS_SUPER_MAGIC
}

// openRing returns nil where there is no ring to be had for the file at path.
func openRing(path string) *ring {
	if !honoursDsync(path) {
		return nil
	}
	r := new(ring)
	fd, errno := setUpRing(&r.layout)
	if errno != 0 {
		return nil
	}
	if err := r.attach(fd); err != nil {
		r.close()
		return nil
	}
	return r
}

func (r *ring) attach(fd uintptr) error {
	err := unix.SetNonblock(int(fd), true) // Or NewFile would not poll it.
	r.file, r.fd, r.finished = os.NewFile(fd, "io_uring"), fd, r.hasCompletion
	if err != nil {
		return err
	}
	if needed := uint32(featureOneMap | featureThreads); r.layout.features&needed != needed {
		return errors.ErrUnsupported
	}
	// Only a file that the poller has taken can have a deadline.
	if err := r.file.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	if r.conn, err = r.file.SyscallConn(); err != nil {
		return err
	}
	const readWrite = unix.PROT_READ | unix.PROT_WRITE
	size := max(r.layout.submitArray+4, r.layout.doneArray+r.layout.completions*completionBytes)
	if r.queues, err = unix.Mmap(int(fd), 0, int(size), readWrite, unix.MAP_SHARED); err != nil {
		return err
	}
	r.requests, err = unix.Mmap(int(fd), requestsOffset, int(unsafe.Sizeof(request{})), readWrite, unix.MAP_SHARED)
	return err
}

func (r *ring) close() {
	_ = unix.Munmap(r.queues) // It refuses one that was never made.
	_ = unix.Munmap(r.requests)
	_ = r.file.Close()
}

func (r *ring) word(offset uint32) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&r.queues[offset]))
}

func (r *ring) hasCompletion(uintptr) bool {
	return r.word(r.layout.doneHead).Load() != r.word(r.layout.doneTail).Load()
}

// writeSynced writes p as O_DSYNC would. After errNotTaken the kernel has done
// with p and the disk has reported no fault, but p may be written only in part.
func (r *ring) writeSynced(f *os.File, p []byte, offset int64) error {
	var pin runtime.Pinner
	pin.Pin(&p[0])
	defer pin.Unpin()
	defer runtime.KeepAlive(f)
	*(*request)(unsafe.Pointer(&r.requests[0])) = request{
		op: opWrite, flags: onWorker, fd: int32(f.Fd()), offset: uint64(offset),
		address: uint64(uintptr(unsafe.Pointer(&p[0]))), length: uint32(len(p)), how: unix.RWF_DSYNC,
	}
	tail := r.word(r.layout.submitTail)
	tail.Add(1)
	if taken, _, errno := unix.RawSyscall6(unix.SYS_IO_URING_ENTER, r.fd, 1, 0, 0, 0, 0); errno != 0 || taken != 1 {
		tail.Store(tail.Load() - 1)
		return errNotTaken
	}
	if err := r.conn.Read(r.finished); err != nil {
		return err
	}
	head := r.word(r.layout.doneHead)
	const resultOffset = 8
	result := int32(r.word(r.layout.doneArray + head.Load()%r.layout.completions*completionBytes + resultOffset).Load())
	head.Add(1)
	return outcome(result, len(p), f.Name())
}

// outcome reads the result of a write of so many bytes.
func outcome(result int32, length int, path string) error {
	errno := syscall.Errno(-result)
	switch {
	case int(result) == length:
		return nil
	// A request is cancelled if no worker can be started, or the thread that made it ends.
	case result >= 0, errno == unix.ECANCELED, errno == unix.EINTR, errno == unix.EAGAIN, errno == unix.EOPNOTSUPP:
		return errNotTaken
	}
	return &os.PathError{Op: "write", Path: path, Err: errno}
}
