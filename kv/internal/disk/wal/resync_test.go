package wal

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/disk/vfs"
)

// A cachingDisk fails a sync as Linux does: the bytes stay readable, and no later
// sync writes them unless they are written again. The real files are the disk.
type cachingDisk struct {
	vfs.OS
	failing  bool
	lostFile string
	lostAt   int64
	lost     []byte
}

func (d *cachingDisk) ReadFile(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err == nil && path == d.lostFile {
		copy(data[d.lostAt:], d.lost)
	}
	return data, err
}

func (d *cachingDisk) OpenFile(path string, flag int) (vfs.File, error) {
	f, err := d.OS.OpenFile(path, flag)
	return cachingFile{f, d, path}, err
}

type cachingFile struct {
	vfs.File
	disk *cachingDisk
	path string
}

func (f cachingFile) WriteSynced(p []byte, offset int64, wait vfs.Wait) error {
	if d := f.disk; d.failing {
		d.lostFile, d.lostAt, d.lost = f.path, offset, append([]byte(nil), p...)
		return syscall.EIO
	}
	return f.File.WriteSynced(p, offset, wait)
}

func TestBatchWhoseSyncFailedIsWrittenAgainBeforeItCounts(t *testing.T) {
	t.Parallel()
	dir, disk := filepath.Join(t.TempDir(), "log"), &cachingDisk{}
	l, _ := open(t, dir, &hooks.Hooks{Disk: disk})
	must(t, l.Append(one(1, 100)))
	disk.failing = true
	if l.Append(one(2, 100)) == nil {
		t.Fatal("the sync did not fail")
	}
	l.Abort()

	disk.failing = false
	l, states := open(t, dir, &hooks.Hooks{Disk: disk})
	if last(states) != 2 {
		t.Fatalf("a restart found %d entries in the cache", last(states))
	}
	l.Abort()
	if _, states = open(t, dir, &hooks.Hooks{}); last(states) != 2 {
		t.Fatalf("the restart relied on 2 entries, and after a reboot there are %d", last(states))
	}
}

func TestDamageToTheLastBatchOfAKilledProcessIsNotTakenForATear(t *testing.T) {
	t.Parallel()
	for _, restarts := range []int{0, 1} {
		dir := filepath.Join(t.TempDir(), "log")
		files := fill(t, dir, 3)
		for range restarts {
			l, _ := open(t, dir, &hooks.Hooks{})
			l.Abort()
		}
		edit(t, files[0], flipIn(3))
		if _, err := Read(dir); !errors.Is(err, fault.ErrCorrupt) {
			t.Errorf("after %d restarts: got %v", restarts, err)
		}
	}
}
