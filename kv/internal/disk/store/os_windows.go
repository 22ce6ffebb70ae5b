package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// initialMapBytes is zero because Windows makes a file as large as its mapping.
const initialMapBytes = 0

// lockDir holds a file that nobody else may open, and that vanishes with its
// handle. Readers exclude each other too.
func lockDir(dir string, _ bool) (*os.File, error) {
	path := filepath.Join(dir, "lock")
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return nil, err
	}
	h, err := windows.CreateFile(name, windows.GENERIC_WRITE, 0, nil, windows.OPEN_ALWAYS, windows.FILE_FLAG_DELETE_ON_CLOSE, 0)
	if errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
		return nil, fmt.Errorf("%w; stop the node that has it open, or choose another", fault.ErrInUse)
	} else if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(h), path), nil
}

// unlockFile has nothing to do: closing a handle ends its locks.
func unlockFile(*os.File) {}

// syncDir has nothing to do: NTFS journals names, and commits that journal with
// the next sync of a file.
func syncDir(string) error { return nil }

func diskSpace(dir string) (free, total uint64, err error) {
	name, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &free, &total, nil)
	}
	return free, total, err
}

func diskFullErrors() []error {
	return []error{windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL}
}
