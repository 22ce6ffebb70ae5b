package store

import (
	"errors"
	"log/slog"
	"maps"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/fault"
	"github.com/pogokv/pogokv/kv/internal/knobs"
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

func TestViewsThatRaceWithRenewalStayWhole(t *testing.T) {
	t.Parallel()
	s, table := openToRenew(t, Options{})
	stop, done := make(chan struct{}), make(chan error, 1)
	go func() {
		for {
			select {
			case <-stop:
				done <- nil
				return
			default:
			}
			v, err := s.node.View()
			if err == nil {
				_, err = readView(v)
				v.Close()
			}
			if _, metaErr := s.Meta("absent"); err != nil || metaErr != nil {
				done <- errors.Join(err, metaErr)
				return
			}
		}
	}()
	for round := range 30 {
		wantContents(t, table, rewrite(t, s, table, round))
	}
	close(stop)
	check(t, <-done)
	check(t, s.Verify(t.Context()))
	wantLocked(t, s)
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
