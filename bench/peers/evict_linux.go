package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// evictStep is how much of a file is evicted at once.
const evictStep = 8 << 20

// trimCache evicts random parts of a file, which process pid has mapped, until at most limit bytes
// of it are in the page cache. It returns the use that it found.
func trimCache(pid int, path string, limit int) (cacheUse, error) {
	file, err := os.Open(path)
	if err != nil {
		return cacheUse{}, err
	}
	defer file.Close()
	steps, use, err := cachedBySteps(file)
	if err != nil {
		return use, err
	}
	base, err := mappedAt(pid, path)
	if err != nil || base == 0 { // The node is mapping its file anew.
		return use, err
	}
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return use, os.NewSyscallError("pidfd_open", err)
	}
	defer unix.Close(process)
	left := use.cached
	for _, i := range rand.Perm(len(steps)) {
		if left <= limit {
			break
		} else if steps[i] == 0 {
			continue
		}
		from := i * evictStep
		// The kernel keeps a page that is mapped, so the node must let go of it first.
		if err := pageOut(process, base+uintptr(from), min(evictStep, use.size-from)); err != nil {
			return use, err
		} else if err := unix.Fadvise(int(file.Fd()), int64(from), evictStep, unix.FADV_DONTNEED); err != nil {
			return use, os.NewSyscallError("fadvise", err)
		}
		left -= steps[i]
	}
	return use, pageOut(process, base, 0) // Fails without the right to evict, though nothing had to go.
}

// cachedBySteps returns how many bytes of each evictStep of a file are in the page cache.
func cachedBySteps(file *os.File) (steps []int, use cacheUse, _ error) {
	info, err := file.Stat()
	if err != nil {
		return nil, use, err
	}
	use.size = int(info.Size())
	mapped, err := unix.Mmap(int(file.Fd()), 0, use.size, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, use, os.NewSyscallError("mmap", err)
	}
	defer func() { _ = unix.Munmap(mapped) }()
	pageSize := os.Getpagesize()
	pages := make([]byte, (use.size+pageSize-1)/pageSize)
	if _, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mapped[0])), uintptr(use.size), uintptr(unsafe.Pointer(&pages[0]))); errno != 0 {
		return nil, use, os.NewSyscallError("mincore", errno)
	}
	steps = make([]int, (use.size+evictStep-1)/evictStep)
	for i, page := range pages {
		cached := int(page&1) * pageSize
		steps[i*pageSize/evictStep] += cached
		use.cached += cached
	}
	return steps, use, nil
}

// mappedAt returns the address at which a process has the start of a file, or zero.
func mappedAt(pid int, path string) (base uintptr, _ error) {
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	for line := range strings.Lines(string(maps)) {
		if strings.HasSuffix(line, " "+path+"\n") {
			_, err = fmt.Sscanf(line, "%x-", &base)
			break
		}
	}
	return base, err
}

// pageOut has the kernel reclaim a range of another process's memory.
func pageOut(process int, address uintptr, length int) error {
	span := struct{ address, length uintptr }{address, uintptr(length)}
	_, _, errno := unix.Syscall6(unix.SYS_PROCESS_MADVISE, uintptr(process), uintptr(unsafe.Pointer(&span)), 1, unix.MADV_PAGEOUT, 0, 0)
	if errno != 0 && errno != unix.ENOMEM { // ENOMEM: the node has just moved its mapping.
		return fmt.Errorf("process_madvise, which needs Linux 5.10 and CAP_SYS_NICE: %w", errno)
	}
	return nil
}
