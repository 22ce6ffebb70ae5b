//go:build unix

package store

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// The limit applies to the whole process, so this test is not parallel.
func TestCommitThatFindsNoSpaceStopsTheStoreAndLeavesTheFileSound(t *testing.T) {
	fatal := make(chan error, 8)
	s := mustOpen(t, Options{Fatal: func(err error) { fatal <- err }})
	before := numbered(100, 100)
	table := install(t, s, 0, before)

	var old unix.Rlimit
	check(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &old))
	check(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 4 << 20, Max: old.Max}))
	setAll(table, numbered(50, 100_000))
	err := s.Flush(t.Context())
	check(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &old))

	wantError(t, err, fault.ErrNoSpace)
	if !s.Full() || table.Durable().Index != 1 {
		t.Errorf("after the failure Full is %v and %d is durable", s.Full(), table.Durable().Index)
	}
	wantError(t, s.Close(), fault.ErrNoSpace)
	if wantError(t, <-fatal, fault.ErrNoSpace); len(fatal) > 0 {
		t.Error("Fatal was called again")
	}
	s = mustOpen(t, Options{Dir: s.opts.Dir})
	wantTidy(t, s)
	wantContents(t, s.Tables()[0], before)
}
