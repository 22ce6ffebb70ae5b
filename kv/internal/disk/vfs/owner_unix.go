//go:build unix

package vfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// databaseFile shows whose database a directory holds, if root owns the directory.
const databaseFile = "cells.db"

// InheritOwner gives path to the owner of the directory that it is in, if this
// process is root. Files are private, so one that root made in a service
// account's directory would otherwise keep that service from starting.
func InheritOwner(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	// The owner is read and the entry changed through one descriptor, and no link is
	// followed, so the directory's owner cannot be given a file from elsewhere.
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	fd := int(dir.Fd())
	var owner unix.Stat_t
	if err := unix.Fstat(fd, &owner); err != nil {
		return &fs.PathError{Op: "stat", Path: dir.Name(), Err: err}
	}
	// A volume may belong to root, and be open to the service through its group.
	if owner.Uid == 0 && (unix.Fstatat(fd, databaseFile, &owner, unix.AT_SYMLINK_NOFOLLOW) != nil || owner.Uid == 0) {
		return nil
	}
	err = unix.Fchownat(fd, filepath.Base(path), int(owner.Uid), int(owner.Gid), unix.AT_SYMLINK_NOFOLLOW)
	// Some file systems and containers do not let root choose an owner.
	if err == nil || errors.Is(err, unix.EPERM) || errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return &fs.PathError{Op: "chown", Path: path, Err: err}
}
