package store

import (
	"errors"
	"maps"
	"os"
	"sync/atomic"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
)

func TestCrashAtAnyPointLeavesTheOldStateOrTheNew(t *testing.T) {
	before, after := numbered(300, 100), numbered(400, 200)
	flush := func(t *testing.T, s *Store) error {
		setAll(s.Tables()[0], after)
		return s.Flush(t.Context())
	}
	replace := func(_ *testing.T, s *Store) error {
		_, err := tryInstall(s, 0, Mark{Index: 2, Term: 1}, after)
		return err
	}
	drop := func(_ *testing.T, s *Store) error { return s.Drop(s.Tables()[0]) }
	compact := func(t *testing.T, s *Store) error { return s.Compact(t.Context()) }
	meta := func(_ *testing.T, s *Store) error { return s.SetMeta("id", []byte("7")) }
	bothMappings(t, func(t *testing.T, mapBytes int64) {
		for _, c := range []struct {
			point string
			do    func(*testing.T, *Store) error
			index uint64 // Of the table afterwards; 0 if there is none.
			meta  string
		}{
			{"flush/before-commit", flush, 1, ""}, {"flush/after-commit", flush, 2, ""},
			{"install/stage", replace, 1, ""},
			{"install/before-commit", replace, 1, ""}, {"install/after-commit", replace, 2, ""},
			{"drop/before-commit", drop, 1, ""}, {"drop/after-commit", drop, 0, ""},
			{"meta/before-commit", meta, 1, ""}, {"meta/after-commit", meta, 1, "7"},
			{"compact/copy", compact, 1, ""},
			{"compact/before-swap", compact, 1, ""}, {"compact/after-swap", compact, 1, ""},
		} {
			t.Run(c.point, func(t *testing.T) {
				t.Parallel()
				crash := errors.New("crash")
				var armed atomic.Bool
				var fatals atomic.Int32
				k := &hooks.Hooks{FlushBytes: 64 << 10, Point: func(name string) error {
					if armed.Load() && name == c.point {
						return crash
					}
					return nil
				}}
				s := mustOpenMapped(t, Options{Hooks: k, Fatal: func(error) { fatals.Add(1) }}, mapBytes)
				install(t, s, 0, before)
				armed.Store(true)
				wantError(t, c.do(t, s), crash)
				file := readFile(t, s.opts.Dir)
				wantError(t, s.SetMeta("late", nil), crash)
				_ = s.Close()
				if fatals.Load() != 1 || string(file) != string(readFile(t, s.opts.Dir)) {
					t.Fatalf("Fatal was called %d times, or the file changed after the crash", fatals.Load())
				}

				s = mustOpenMapped(t, Options{Dir: s.opts.Dir}, mapBytes)
				wantTidy(t, s)
				var index uint64
				for _, table := range s.Tables() {
					index = table.Mark().Index
					wantContents(t, table, []contents{1: before, 2: after}[index])
				}
				if got, err := s.Meta("id"); index != c.index || string(got) != c.meta || err != nil {
					t.Errorf("reopened at index %d with meta %q, %v", index, got, err)
				}
			})
		}
	})
}

// wantTidy checks that the file is sound, by our measure and by bbolt's, and
// that nothing is left over.
func wantTidy(t *testing.T, s *Store) {
	t.Helper()
	check(t, s.Verify(t.Context()))
	_, err := os.Stat(s.path(tempName))
	wantError(t, err, os.ErrNotExist)
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	leftovers := -2 - len(s.Tables())
	check(t, s.file.Load().view(func(tx *txn) error {
		for err := range tx.Check() {
			t.Error(err)
		}
		return tx.ForEach(func([]byte, *bbolt.Bucket) error { leftovers++; return nil })
	}))
	if leftovers != 0 {
		t.Errorf("%d buckets are left over", leftovers)
	}
}

func TestCommitsBetweenTheStepsOfACompactionAreKept(t *testing.T) {
	bothMappings(t, func(t *testing.T, mapBytes int64) {
		var s *Store
		var want [3]contents
		round := 0
		s = mustOpenMapped(t, Options{Hooks: &hooks.Hooks{Point: func(name string) error {
			if name != "compact/copy" && name != "compact/before-swap" {
				return nil
			}
			// Change records behind and ahead of the copy, as the flusher would.
			round++
			for nest, table := range s.Tables() {
				gone, changed := "c"+key(round), contents{"a" + key(round): "x", "c" + key(2900+round): "y", "z" + key(round): "z"}
				setAll(table, changed)
				deleteAll(table, contents{gone: ""})
				maps.Copy(want[nest], changed)
				delete(want[nest], gone)
			}
			_, err := s.flushSome(s.Tables())
			return err
		}}}, mapBytes)
		for nest := range want {
			want[nest] = numbered(3000, 700)
		}
		install(t, s, 0, want[0])
		install(t, s, 1, want[1])
		install(t, s, 2, want[2])
		check(t, s.Compact(t.Context()))
		if round < 4 {
			t.Fatalf("the compaction took only %d steps", round)
		}
		if db := s.file.Load().db; db.NoSync || db.NoGrowSync {
			t.Fatal("commits to the new file are not synced")
		}
		s.Abort()
		s = mustOpenMapped(t, Options{Dir: s.opts.Dir}, mapBytes)
		wantTidy(t, s)
		for nest, table := range s.Tables() {
			wantContents(t, table, want[nest])
		}
	})
}

func TestCloseEndsACompactionAndLosesNothing(t *testing.T) {
	t.Parallel()
	var s *Store
	closed := make(chan error, 1)
	s = mustOpen(t, Options{Hooks: &hooks.Hooks{Point: func(name string) error {
		if name == "compact/copy" {
			commit(s.Tables()[0])
			go func() { closed <- s.Close() }()
			<-s.ctx.Done()
		}
		return nil
	}}})
	c := numbered(3000, 1000)
	install(t, s, 0, c)
	wantError(t, s.Compact(t.Context()), fault.ErrClosed)
	check(t, <-closed)
	_, err := os.Stat(s.path(tempName))
	wantError(t, err, os.ErrNotExist)
	table := mustOpen(t, Options{Dir: s.opts.Dir}).Tables()[0]
	if wantContents(t, table, c); table.Mark().Index != 2 {
		t.Errorf("reopened at %v", table.Mark())
	}
}
