package faulttest

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/disk/vfs"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

// A volume is a small disk for one node: a real file system, or a directory
// whose limit the hooks enforce.
type volume struct {
	root string
	size int64
	real bool
}

// onVolumes runs a test on both kinds of volume.
func onVolumes(t *testing.T, size int, test func(*testing.T, *volume)) {
	t.Run("simulated", func(t *testing.T) {
		story.FakeTime(t, func(t *testing.T) {
			test(t, &volume{root: t.TempDir(), size: int64(size)})
		})
	})
	t.Run("tmpfs", func(t *testing.T) {
		story.FakeTime(t, func(t *testing.T) {
			root, err := mountSmall(t, size)
			if err != nil {
				t.Skipf("cannot mount a small file system (%v), so only the simulated one is tested", err)
			}
			test(t, &volume{root: root, size: int64(size), real: true})
		})
	})
}

func (v *volume) dir() string     { return filepath.Join(v.root, "data") }
func (v *volume) ballast() string { return filepath.Join(v.root, "ballast") }

// free counts whole files, so it is a little low for a real volume.
func (v *volume) free() uint64 {
	left := v.size
	_ = fs.WalkDir(os.DirFS(v.root), ".", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil { // Otherwise it has just been removed.
				left -= info.Size()
			}
		}
		return nil
	})
	return uint64(max(left, 0))
}

// occupy has another program take size bytes, or all that are left.
func (v *volume) occupy(size int64) error {
	if err := os.WriteFile(v.ballast(), make([]byte, size), 0o600); !errors.Is(err, syscall.ENOSPC) {
		return err
	}
	return nil
}

// start gives the volume to the last of some nodes.
func (v *volume) start(t *testing.T, nodes int) *world {
	return newWorld(t, story.Options{
		Nodes: nodes,
		Config: func(i int, c *kv.Config) {
			if i == nodes-1 {
				c.Dir = v.dir()
			}
		},
		Hooks: func(i int, k *kvtest.Hooks) {
			if k.SegmentBytes, k.FreeSpace = 0, nil; i == nodes-1 && !v.real {
				k.FreeSpace = v.free
				k.Disk = limitedDisk{k.FS(), v}
			}
		},
	})
}

// A limitedDisk has limited files.
type limitedDisk struct {
	vfs.FS
	volume *volume
}

func (d limitedDisk) OpenFile(path string, flag int) (vfs.File, error) {
	f, err := d.FS.OpenFile(path, flag)
	return limited{f, d.volume}, err
}

// A limited file cannot be written while its volume is full.
type limited struct {
	vfs.File
	volume *volume
}

func (f limited) WriteSynced(p []byte, at int64, wait vfs.Wait) error {
	if f.volume.free() == 0 {
		return syscall.ENOSPC
	}
	return f.File.WriteSynced(p, at, wait)
}

// fill writes through node 0 until it is refused, and returns the error.
func (s *shelf) fill(limit int64) error {
	ctx := s.ctx()
	for goal := s.to + int(limit)/s.size; s.to < goal; {
		if err := s.add(ctx, s.DB(0), 256<<10/s.size); err != nil {
			return err
		}
	}
	return errors.New("more was written than the disk holds")
}

// discard deletes the first n cells.
func (s *shelf) discard(n int) {
	s.t.Helper()
	ops := make([]kv.Op, n)
	for i := range ops {
		ops[i] = kv.DeleteOp(shelfKey(s.first + i))
	}
	s.insist(func(ctx context.Context) error { _, err := s.DB(0).Batch(ctx, ops); return err })
	s.first += n
}

func TestLoneNodeRefusesWritesBeforeItsDiskIsFull(t *testing.T) {
	onVolumes(t, 24<<20, func(t *testing.T, v *volume) {
		w := v.start(t, 1)
		s := &shelf{world: w, size: 4 << 10}
		for range 2 {
			before := w.DB(0).Stats().Refusals
			w.wantError(s.fill(v.size), kv.ErrNoSpace, "disk is full")
			w.must(unless(w.DB(0).Stats().Refusals.NoSpace > before.NoSpace, "the refusal was not counted"))
			w.must(w.DB(0).Err())
			w.must(unless(int64((s.to-s.first)*s.size) > v.size/8, "only %d cells fit", s.to-s.first))
			s.wantWhole()
			s.discard((s.to - s.first) * 3 / 4)
			w.eventually(func() error { return s.add(w.ctx(), w.DB(0), 1) })
		}
		w.Crash(0)
		w.must(w.Restart(w.ctx(), 0))
		s.wantWhole()
		w.wantSound()
	})
}

func TestLoneNodeLosesNothingWhenAnotherProgramFillsItsDisk(t *testing.T) {
	onVolumes(t, 24<<20, func(t *testing.T, v *volume) {
		w := v.start(t, 1)
		s := &shelf{world: w, size: 4 << 10}
		s.stock(0, 100)
		w.must(v.occupy(v.size))
		w.wantError(s.fill(v.size), kv.ErrNoSpace, "disk is full")
		if err := w.Stop(0); err != nil {
			w.wantError(err, kv.ErrNoSpace, "disk is full")
		}
		if err := w.Restart(w.ctx(), 0); err != nil {
			w.wantError(err, kv.ErrNoSpace, "disk is full")
		}
		w.Crash(0)

		w.must(os.Remove(v.ballast()))
		w.must(w.Restart(w.ctx(), 0))
		s.stock(0, 100)
		s.wantWhole()
		w.wantSound()
	})
}

func TestClusterCarriesOnWhenOneDiskFills(t *testing.T) {
	onVolumes(t, 64<<20, func(t *testing.T, v *volume) {
		w := v.start(t, 3)
		w.must(v.occupy(v.size - 20<<20))
		s := &shelf{world: w, size: 16 << 10}
		for w.DB(2).Err() == nil {
			w.must(unless(int64(s.to*s.size) < v.size, "more was written than the disk holds"))
			s.stock(s.to/16%2, 16)
		}
		w.wantError(w.fate(2), kv.ErrNoSpace, "disk is full")
		s.stock(0, 16)
		s.stock(1, 16)

		w.must(os.Remove(v.ballast()))
		w.must(w.Restart(w.ctx(), 2))
		w.wantSound()
		w.must(s.read(w.ctx(), w.DB(2)))
	})
}

func TestClusterRefusesWritesBeforeItsDisksAreFull(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		const size = 16 << 20
		var volumes []*volume
		for range 3 {
			volumes = append(volumes, &volume{root: t.TempDir(), size: size})
		}
		w := newWorld(t, story.Options{
			Nodes:  len(volumes),
			Config: func(i int, c *kv.Config) { c.Dir = volumes[i].dir() },
			Hooks: func(i int, k *kvtest.Hooks) {
				k.SegmentBytes, k.FreeSpace = 0, volumes[i].free
				k.Disk = limitedDisk{vfs.OS{}, volumes[i]}
			},
		})
		s := &shelf{world: w, size: 4 << 10}
		err := s.fill(size)
		for errors.Is(err, kv.ErrUnknownOutcome) && len(w.Running()) == w.Len() {
			err = s.fill(size)
		}
		w.wantError(err, kv.ErrNoSpace, "disk is full")
		s.wantWhole()
		s.discard(s.to * 3 / 4)
		w.eventually(func() error { return s.add(w.ctx(), w.DB(1), 16) })
		w.must(unless(len(w.Running()) == w.Len(), "a node has stopped"))
		w.wantSound()
	})
}

// wantEveryNestWritable writes to each nest through node i.
func (w *world) wantEveryNestWritable(i int) {
	w.t.Helper()
	written := map[int]bool{}
	for n := 0; len(written) < nests; n++ {
		key := "probe/" + shelfKey(n)
		w.put(i, key, nil)
		written[kvtest.Home(key, nests)] = true
	}
}

func TestNodeWhoseSyncFailsStopsAndTheRestCarryOn(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		w := newWorld(t, story.Options{Nodes: 3})
		b := w.openBank()
		b.awaitProgress()
		w.awaitKeeper(2)
		w.Disk(2).Fail(syscall.EIO)
		w.wantError(w.fate(2), syscall.EIO, "log")
		w.wantEveryNestWritable(0)
		w.must(w.Restart(w.ctx(), 2))
		b.audit()
	})
}

func TestNodeWhoseDiskHangsGivesUpItsNests(t *testing.T) {
	for name, hang := range map[string]func(*world) (release func()){
		"log": func(w *world) func() { return w.Disk(2).Hang() },
		"cells": func(w *world) func() {
			ctx, release := context.WithCancel(w.t.Context())
			w.points.hold(ctx, 2, "flush/before-commit")
			return release
		},
	} {
		t.Run(name, func(t *testing.T) {
			story.FakeTime(t, func(t *testing.T) {
				w := newWorld(t, story.Options{Nodes: 3, Hooks: func(_ int, k *kvtest.Hooks) { k.FlushBytes = 32 << 10 }})
				b := w.openBank()
				b.awaitProgress()
				w.awaitKeeper(2)
				release := hang(w)
				defer release()
				ctx := w.ctx()
				w.eventually(func() error {
					n, _, err := w.member(ctx, 0, 2)
					return errors.Join(err, unless(n.Keeps == 0, "the node still keeps %d nests", n.Keeps))
				})
				w.wantEveryNestWritable(0)
				w.wantEveryNestWritable(2)
				b.awaitProgress()
				release()
				w.awaitKeeper(2)
				b.audit()
			})
		})
	}
}
