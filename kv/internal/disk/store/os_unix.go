//go:build unix

package store

import (
	"errors"
	"fmt"
	"math/bits"
	"os"

	"golang.org/x/sys/unix"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// initialMapBytes is address space, not memory: 128 GiB where there is that
// much, so that the file grows without a remap, for which reads would wait.
const initialMapBytes = (bits.UintSize / 64) << 37

// lockDir locks the directory itself. That leaves no file behind, and holds
// while compaction replaces the data file.
func lockDir(dir string, shared bool) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	how := unix.LOCK_EX
	if shared {
		how = unix.LOCK_SH
	}
	if err = unix.Flock(int(f.Fd()), how|unix.LOCK_NB); err == nil {
		return f, nil
	}
	if errors.Is(err, unix.EWOULDBLOCK) {
		err = fmt.Errorf("%w; stop the node that has it open, or choose another", fault.ErrInUse)
	}
	return nil, errors.Join(err, f.Close())
}

// unlockFile gives up a lock at once, whoever else shares the descriptor.
func unlockFile(f *os.File) { _ = unix.Flock(int(f.Fd()), unix.LOCK_UN) }

func syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func diskSpace(dir string) (free, total uint64, err error) {
	var st unix.Statfs_t
	if err := unix.Statfs(dir, &st); err != nil {
		return 0, 0, err
	}
	return blockBytes(st.Bavail, st.Bsize), blockBytes(st.Blocks, st.Bsize), nil
}

// blockBytes multiplies two fields whose types differ from system to system.
func blockBytes[N, S int32 | uint32 | int64 | uint64](blocks N, size S) uint64 {
	return uint64(max(blocks, 0)) * uint64(size)
}

func diskFullErrors() []error { return []error{unix.ENOSPC, unix.EDQUOT, unix.EFBIG} }
