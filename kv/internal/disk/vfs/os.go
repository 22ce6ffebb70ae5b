package vfs

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
)

// maxRingWrite is the largest write that goes through io_uring.
const maxRingWrite = 1 << 30

var errNotTaken = errors.New("the ring did not make the write")

// OS is the operating system's file system.
type OS struct{}

// OpenFile implements FS.
func (OS) OpenFile(path string, flag int) (File, error) {
	f, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	if flag&os.O_CREATE != 0 {
		if err := InheritOwner(path); err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	return &osFile{File: f}, nil
}

// ReadFile implements FS.
func (OS) ReadFile(path string) ([]byte, error) { return os.ReadFile(path) }

// ReadDir implements FS.
func (OS) ReadDir(dir string) ([]fs.DirEntry, error) { return os.ReadDir(dir) }

// MkdirAll implements FS.
func (OS) MkdirAll(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return InheritOwner(dir)
}

// Rename implements FS.
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// Remove implements FS.
func (OS) Remove(path string) error { return os.Remove(path) }

// SyncDir implements FS.
func (OS) SyncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // Windows cannot sync a directory, and journals names by itself.
	}
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

type osFile struct {
	*os.File
	ring      *ring // Nil until a write asks to poll, and where there is no io_uring.
	ringTried bool
}

func (f *osFile) WriteSynced(p []byte, offset int64, wait Wait) error {
	if wait == Poll && len(p) > 0 && len(p) <= maxRingWrite {
		if !f.ringTried {
			f.ring, f.ringTried = openRing(f.Name()), true
		}
		if f.ring != nil {
			if err := f.ring.writeSynced(f.File, p, offset); !errors.Is(err, errNotTaken) {
				return err
			}
		}
	}
	if _, err := f.WriteAt(p, offset); err != nil {
		return err
	}
	return f.Sync()
}

func (f *osFile) Close() error {
	if f.ring != nil {
		f.ring.close()
		f.ring = nil
	}
	return f.File.Close()
}
