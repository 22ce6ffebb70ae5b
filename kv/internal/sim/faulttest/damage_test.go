package faulttest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

const (
	cellsFile = "cells.db"
	victimKey = "victim"
	page      = 4096
)

var precious = []byte("a value that is easy to find in a file")

func (w *world) readFile(path string) []byte {
	w.t.Helper()
	data, err := os.ReadFile(path)
	w.must(err)
	return data
}

func (w *world) overwrite(path string, at int, data []byte) {
	w.t.Helper()
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	w.must(err)
	_, err = f.WriteAt(data, int64(at))
	w.must(errors.Join(err, f.Close()))
}

// spoil flips a bit wherever text stands in a file, and reports whether it does.
func (w *world) spoil(path string, text []byte) (found bool) {
	w.t.Helper()
	data := w.readFile(path)
	for at := bytes.Index(data, text); at >= 0; at = bytes.Index(data, text) {
		data[at] ^= 1
		w.overwrite(path, at, data[at:at+1])
		found = true
	}
	return found
}

// spoilCell damages the precious value under running node i, once it is flushed.
func (w *world) spoilCell(i int) {
	w.t.Helper()
	path := filepath.Join(w.Dir(i), cellsFile)
	w.eventually(func() error {
		flushing := w.points.count(i, "flush/before-commit") > w.points.count(i, "flush/after-commit")
		return unless(!flushing && w.spoil(path, precious), "the value was never flushed")
	})
}

func (w *world) wantValue(db *kv.DB, key string, want []byte) {
	w.t.Helper()
	c, err := db.Get(w.ctx(), key)
	w.must(errors.Join(err, unless(bytes.Equal(c.Value, want), "%s holds %q, and not %q", key, c.Value, want)))
}

func TestDamagedReplicaIsRebuiltAndNeverBelieved(t *testing.T) {
	for name, tc := range map[string]struct {
		keeper bool
		meet   func(w *world)
	}{
		"keeper reads": {true, func(w *world) {
			for range 10 { // Enough to earn copies.
				for _, db := range w.Running() {
					w.wantValue(db, victimKey, precious)
				}
			}
		}},
		"keeper scans": {true, func(w *world) {
			for c, err := range w.DB(0).Scan(w.ctx(), kv.Prefix(victimKey)) {
				w.must(errors.Join(err, unless(bytes.Equal(c.Value, precious), "the scan found %q", c.Value)))
			}
		}},
		"keeper sends a snapshot": {true, func(w *world) {
			_, err := w.Add(w.ctx())
			w.must(err)
			w.must(w.DB(0).SetFloor(w.ctx(), 4))
		}},
		"keeper applies":   {true, failToOverwrite},
		"follower applies": {false, failToOverwrite},
		"follower checks":  {false, func(w *world) { _, err := w.DB(0).Check(w.ctx()); w.must(err) }},
	} {
		t.Run(name, func(t *testing.T) {
			story.FakeTime(t, func(t *testing.T) {
				w := newWorld(t, story.Options{Nodes: 3, Config: func(_ int, c *kv.Config) { c.Nests = 1 }})
				w.put(0, "other", nil)
				w.put(0, victimKey, precious)
				at, err := w.DB(0).Where(w.ctx(), "other") // Asking for the victim might cache it.
				w.must(err)
				i := w.Index(at.Keeper)
				if !tc.keeper {
					i = (i + 1) % w.Len()
				}
				w.spoilCell(i)
				tc.meet(w)
				w.eventually(func() error {
					return unless(w.points.count(i, "snapshot/after-install") > 0, "the replica was not rebuilt")
				})
				w.wantSound()
				for _, db := range w.Running() {
					w.wantValue(db, victimKey, precious)
				}
				w.wantSoundDir(i)
			})
		})
	}
}

// failToOverwrite makes every replica look at the victim, and leave it as it is.
func failToOverwrite(w *world) {
	w.insist(func(ctx context.Context) error {
		_, err := w.DB(0).Put(ctx, victimKey, nil, kv.IfAbsent())
		if errors.Is(err, kv.ErrConditionFailed) {
			return nil
		}
		return errors.Join(err, errors.New("the damaged cell was taken for absent"))
	})
}

func TestLoneNodeNamesADamagedCellAndLetsItBeRewritten(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		w := newWorld(t, story.Options{Nodes: 1})
		s := &shelf{world: w, size: 100}
		s.stock(0, 200)
		w.put(0, victimKey, precious)
		w.must(w.Stop(0))
		w.must(unless(w.spoil(filepath.Join(w.Dir(0), cellsFile), precious), "the value is not in the file"))
		w.must(w.Restart(w.ctx(), 0))

		db, ctx := w.DB(0), w.ctx()
		_, get := db.Get(ctx, victimKey)
		_, scan := db.Count(ctx, kv.Range{})
		_, add := db.Add(ctx, victimKey, 1)
		_, put := db.Put(ctx, victimKey, nil, kv.IfAbsent())
		_, backup := db.Backup(ctx, new(bytes.Buffer))
		view := db.View(ctx, func(tx *kv.Tx) error { _, err := tx.Get(victimKey); return err })
		for _, err := range []error{get, scan, add, put, backup, view} {
			w.wantError(err, kv.ErrCorrupt, victimKey)
		}
		report, err := db.Check(ctx)
		w.must(errors.Join(err, unless(strings.Contains(fmt.Sprint(report.Problems), victimKey), "the check found %q", report.Problems)))
		s.wantWhole()

		w.put(0, victimKey, []byte("mended"))
		w.wantValue(db, victimKey, []byte("mended"))
		w.wantSound()
		w.wantSoundDir(0)
	})
}

// killWithLog leaves node 0 stopped with three values that only its log holds,
// and returns the segment that has them.
func (w *world) killWithLog() (segment string, values [][]byte) {
	w.t.Helper()
	held, release := context.WithCancel(w.ctx())
	defer release()
	w.points.hold(held, 0, "flush/before-commit")
	for i := range 3 {
		values = append(values, fmt.Appendf(nil, "%s, number %d", precious, i))
		w.put(0, fmt.Sprint(i), values[i])
	}
	w.points.arm(w.ctx(), []string{"flush/before-commit"}, false, 0)
	release()
	w.Crash(0)
	w.points.disarm()
	segments, err := filepath.Glob(filepath.Join(w.Dir(0), "log", "*.log"))
	w.must(err)
	i := slices.IndexFunc(segments, func(path string) bool { return bytes.Contains(w.readFile(path), values[1]) })
	w.must(unless(i >= 0, "the values are not in the log"))
	return segments[i], values
}

func TestTornLastLogRecordIsDropped(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		w := newWorld(t, story.Options{Nodes: 1})
		segment, values := w.killWithLog()
		w.overwrite(segment, bytes.Index(w.readFile(segment), values[2])+8, make([]byte, 512))
		w.must(w.Restart(w.ctx(), 0))
		w.wantValue(w.DB(0), "0", values[0])
		w.wantValue(w.DB(0), "1", values[1])
		_, err := w.DB(0).Get(w.ctx(), "2")
		w.wantError(err, kv.ErrNotFound, "")

		w.put(0, "2", precious)
		w.Crash(0)
		w.must(w.Restart(w.ctx(), 0))
		w.wantValue(w.DB(0), "2", precious)
	})
}

func TestDamageWithinTheLogIsRefusedAndItsRemedyWorks(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		w := newWorld(t, story.Options{Nodes: 3})
		s := &shelf{world: w, size: 100}
		s.stock(0, 50)
		w.put(0, victimKey, precious)
		w.wantSound() // Node 0 has logged that value, so the next goes in a later batch.
		s.stock(0, 50)
		w.wantSound()
		w.Crash(0)
		segments, err := filepath.Glob(filepath.Join(w.Dir(0), "log", "*.log"))
		w.must(err)
		i := slices.IndexFunc(segments, func(path string) bool { return w.spoil(path, precious) })
		w.must(unless(i >= 0, "the value is not in the log"))

		before := w.readFile(segments[i])
		w.wantError(w.Restart(w.ctx(), 0), kv.ErrCorrupt, "empty this node's directory")
		w.must(unless(bytes.Equal(before, w.readFile(segments[i])), "the refused log was changed"))
		w.Wipe(0)
		w.must(w.Restart(w.ctx(), 0))
		w.wantSound()
		w.wantValue(w.DB(0), victimKey, precious)
		s.wantWhole()
	})
}

// use reads and rewrites the shelf on a damaged node. Every call must be right or
// say ErrCorrupt; it reports whether any did.
func (s *shelf) use(db *kv.DB) (noticed bool) {
	s.t.Helper()
	note := func(err error) {
		s.t.Helper()
		if err != nil {
			s.wantError(err, kv.ErrCorrupt, "")
			noticed = true
		}
	}
	ctx := s.ctx()
	for n := range s.to {
		c, err := db.Get(ctx, shelfKey(n))
		note(err)
		s.must(unless(err != nil || bytes.Equal(c.Value, s.value(n)), "%s has a wrong value", c.Key))
	}
	note(s.read(ctx, db))
	note((&shelf{size: s.size}).add(ctx, db, s.to))
	note(db.Close())
	return noticed
}

func TestBadPageOrCutFileGivesErrCorrupt(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		w := newWorld(t, story.Options{Nodes: 1, Hooks: func(_ int, k *kvtest.Hooks) { k.SegmentBytes = 16 << 10 }})
		s := &shelf{world: w, size: 300}
		s.stock(0, 100)
		w.must(w.Stop(0))
		sound, path := t.TempDir(), filepath.Join(w.Dir(0), cellsFile)
		w.must(os.CopyFS(sound, os.DirFS(w.Dir(0))))
		pages := len(bytes.TrimRight(w.readFile(path), "\x00"))/page + 1

		for name, harm := range map[string]func(at int){
			"zeros": func(at int) { w.overwrite(path, at, make([]byte, page)) },
			"noise": func(at int) { w.overwrite(path, at+16, noise(at/page, page-16)) }, // It spares the header.
			"cut":   func(at int) { w.must(os.Truncate(path, int64(at))) },
		} {
			noticed := 0
			for p := range pages {
				w.Wipe(0)
				w.must(os.CopyFS(w.Dir(0), os.DirFS(sound)))
				harm(p * page)
				if err := w.Restart(w.ctx(), 0); err != nil {
					w.wantError(err, kv.ErrCorrupt, "")
					noticed++
				} else if s.use(w.DB(0)) {
					noticed++
				}
				_ = w.Stop(0) // use has judged the error.
			}
			if noticed < pages/3 {
				t.Errorf("%s: only %d of %d pages mattered", name, noticed, pages)
			}
		}
	})
}

func TestFileCutUnderARunningNodeDoesNotCrashItsHost(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not let a mapped file be cut")
	}
	story.FakeTime(t, func(t *testing.T) {
		w := newWorld(t, story.Options{Nodes: 1})
		s := &shelf{world: w, size: 1000}
		s.stock(0, 200)
		w.must(w.Stop(0))
		w.must(w.Restart(w.ctx(), 0))
		w.must(os.Truncate(filepath.Join(w.Dir(0), cellsFile), 16<<10))
		w.must(unless(s.use(w.DB(0)), "the cut went unnoticed"))
		_ = w.Stop(0) // use has judged the error.
	})
}

func TestMemberWithABadPageIsRebuilt(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		w := newWorld(t, story.Options{Nodes: 3, Config: func(_ int, c *kv.Config) { c.DisablePlacement = true }})
		s := &shelf{world: w, size: 300}
		s.stock(0, 400)
		w.wantSound()
		w.must(w.Stop(2))
		path := filepath.Join(w.Dir(2), cellsFile)
		data := w.readFile(path)
		for n := 100; n < 300; n += 10 {
			w.overwrite(path, bytes.Index(data, s.value(n))/page*page, make([]byte, page))
		}
		w.must(w.Restart(w.ctx(), 2))
		w.awaitKeeper(2)
		s.wantWhole()
		(&shelf{world: w, size: s.size}).stock(0, s.to) // Applying this reads every page.
		w.eventually(func() error {
			return unless(w.points.count(2, "snapshot/after-install") > 0, "no replica was rebuilt")
		})
		w.must(w.DB(2).Err())
		s.wantWhole()
		w.wantSound()
	})
}
