package store

import (
	"errors"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/knobs"
)

// wornPages is how many pages start a renewal in these tests.
const wornPages = 64

func openToRenew(t *testing.T, o Options) (*Store, *Table) {
	needLargeMapping(t)
	o.Knobs = &knobs.Knobs{FlushBytes: wornPages * bufferBytesPerPage}
	s := mustOpen(t, o)
	return s, install(t, s, 0, numbered(1000, 500))
}

// rewrite changes every record, which takes more than wornPages.
func rewrite(t *testing.T, s *Store, table *Table, round int) contents {
	t.Helper()
	c := numbered(1000, 501+round)
	setAll(table, c)
	check(t, s.Flush(t.Context()))
	return c
}

func wantLocked(t *testing.T, s *Store) {
	t.Helper()
	f, err := openFile(filepath.Join(s.opts.Dir, fileName), true, 0)
	if err == nil {
		check(t, f.leave())
	}
	wantError(t, err, fault.ErrInUse)
}

func TestRenewalBoundsWhatBboltRemembers(t *testing.T) {
	t.Parallel()
	s, table := openToRenew(t, Options{})
	var want contents
	for round := range 5 {
		old := s.file.Load()
		want = rewrite(t, s, table, round)
		db := s.file.Load().db
		if stats := db.Stats(); stats.TxStats.GetPageCount() >= wornPages {
			t.Fatalf("bbolt still knows of %d pages", stats.TxStats.GetPageCount())
		}
		if db.NoSync || db.NoGrowSync {
			t.Fatal("the new bbolt does not sync")
		}
		if _, err := old.begin(false); err == nil {
			t.Fatal("the old bbolt is still open")
		}
		wantLocked(t, s)
		wantContents(t, table, want)
	}
	s.Abort()
	s = mustOpen(t, Options{Dir: s.opts.Dir})
	check(t, s.Verify(t.Context()))
	wantContents(t, s.Tables()[0], want)
}

func TestABusyStoreIsRenewedToo(t *testing.T) {
	t.Parallel()
	needLargeMapping(t)
	var table *Table
	var busy atomic.Bool
	s := mustOpen(t, Options{Knobs: &knobs.Knobs{FlushBytes: wornPages * bufferBytesPerPage, Point: func(name string) error {
		if busy.Load() && name == "flush/after-commit" {
			setAll(table, numbered(1, 0))
		}
		return nil
	}}})
	table = install(t, s, 0, nil)
	busy.Store(true)
	old := s.file.Load()
	if rewrite(t, s, table, 0); s.file.Load() != old {
		t.Fatal("it was renewed as early as a quiet store")
	}
	setAll(table, numbered(busyFactor*wornPages, pageBytes))
	if check(t, s.Flush(t.Context())); s.file.Load() == old {
		t.Fatal("it was not renewed")
	}
}

func TestRenewalIsPutOffWhileAViewIsOpen(t *testing.T) {
	t.Parallel()
	s, table := openToRenew(t, Options{})
	want := rewrite(t, s, table, 0)
	v, err := table.View()
	check(t, err)
	defer v.Close()
	old := s.file.Load()
	for round := range 4 {
		rewrite(t, s, table, 1+round)
	}
	if got, err := readView(v); err != nil || !maps.Equal(got, want) {
		t.Fatalf("the view has changed (%v)", err)
	}
	v.Close()
	if rewrite(t, s, table, 5); s.file.Load() == old {
		t.Fatal("no renewal followed the view's end")
	}
}

// duringRenewal returns a store that calls fn in its first renewal, while two
// bbolts have the file open.
func duringRenewal(t *testing.T, fn func(*Table) error) (*Store, *Table) {
	s, table := openToRenew(t, Options{})
	called := false
	s.opts.Knobs.Point = func(name string) error {
		if name != "renew/before-swap" || called {
			return nil
		}
		called = true
		return fn(table)
	}
	return s, table
}

// handles counts this process's descriptors of the data file, where /proc tells.
func handles(s *Store) (n int) {
	links, _ := filepath.Glob("/proc/self/fd/*")
	for _, link := range links {
		if target, _ := os.Readlink(link); target == s.path(fileName) {
			n++
		}
	}
	return n
}

func TestAViewThatOpensDuringARenewalCallsItOff(t *testing.T) {
	t.Parallel()
	var v *View
	s, table := duringRenewal(t, func(table *Table) (err error) {
		v, err = table.View()
		return err
	})
	old, before := s.file.Load(), handles(s)
	want := rewrite(t, s, table, 0)
	if v == nil || s.file.Load() != old {
		t.Fatal("want a renewal that began, and was called off")
	}
	defer v.Close()
	if after := handles(s); after != before {
		t.Fatalf("%d handles on the file have become %d", before, after)
	}
	wantLocked(t, s)
	for round := range 4 {
		rewrite(t, s, table, 1+round)
	}
	if got, err := readView(v); err != nil || !maps.Equal(got, want) {
		t.Fatalf("the view has changed (%v)", err)
	}
}

func TestAReadDuringARenewalHoldsNothingUp(t *testing.T) {
	t.Parallel()
	var read []byte
	s, table := duringRenewal(t, func(table *Table) (err error) {
		read, _, err = table.Get('c', key(0))
		return err
	})
	old := s.file.Load()
	if want := rewrite(t, s, table, 0); s.file.Load() == old || string(read) != want["c"+key(0)] {
		t.Fatalf("want a renewal, and the new value; read %.20q", read)
	}
	wantContents(t, table, rewrite(t, s, table, 1))
}

func TestACrashDuringARenewalLosesNothing(t *testing.T) {
	t.Parallel()
	crash := errors.New("crash")
	s, table := duringRenewal(t, func(*Table) error { return crash })
	want := numbered(1000, 501)
	setAll(table, want)
	wantError(t, s.Flush(t.Context()), crash)
	s.Abort()
	s = mustOpen(t, Options{Dir: s.opts.Dir})
	check(t, s.Verify(t.Context()))
	wantContents(t, s.Tables()[0], want)
}

func TestAFailedRenewalLeavesTheStoreWorkingAndLocked(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	s, table := openToRenew(t, Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	s.file.Load().mapped = initialMapBytes << 20 // More than bbolt will map.
	for round := range 3 {
		wantContents(t, table, rewrite(t, s, table, round))
	}
	wantLocked(t, s)
	if n := strings.Count(log.String(), "could not be opened afresh"); n != 1 {
		t.Fatalf("%d warnings, want one: %s", n, &log)
	}
}
