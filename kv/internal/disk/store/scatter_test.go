package store

import (
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
)

const defaultFlushBytes = 32 << 20

func TestBufferShrinksOnlyWhileWritesHavePagesToThemselves(t *testing.T) {
	t.Parallel()
	const keys, size, memory, whole = 45_000, 256, 64 << 20, 2 << 20
	s := mustOpen(t, Options{Memory: memory, Hooks: &hooks.Hooks{FreeSpace: func() uint64 { return 1 << 40 }}})
	table := install(t, s, 0, numbered(keys, size))
	after := func(writes, stride int) int64 {
		for range 5 {
			for i := range writes {
				table.Set('c', key(i*stride), make([]byte, size))
			}
			commit(table)
			check(t, s.Flush(t.Context()))
		}
		return s.flushAt.Load()
	}
	if got := after(1, 1); got != whole {
		t.Errorf("after single writes a flush starts at %d bytes", got)
	}
	if got := after(1500, keys/1500); got <= whole/maxShrink || got > whole*2/3 || s.spillAt.Load() != whole {
		t.Errorf("after scattered writes a flush starts at %d bytes, and a staging's at %d", got, s.spillAt.Load())
	}
	if got := after(1500, 1); got != whole {
		t.Errorf("after adjacent writes a flush starts at %d bytes", got)
	}
}

func TestOneTableKeepsAWholeBufferWhileItsPagesFit(t *testing.T) {
	t.Parallel()
	maxPages := int64(budget.Default.FlushPages() / pageBytes)
	for _, tc := range []struct {
		changed, inUse int64 // Pages.
		whole          bool
	}{{15_000, 1_000_000, true}, {30_000, 30_000, true}, {30_000, 1_000_000, false}} {
		s := scatter{cost: defaultFlushBytes, pages: tc.changed}
		if got := s.flushBytes(1, tc.inUse, maxPages, defaultFlushBytes); (got == defaultFlushBytes) != tc.whole {
			t.Errorf("after a flush of %d pages out of %d, the next starts at %d bytes", tc.changed, tc.inUse, got)
		}
	}
}
