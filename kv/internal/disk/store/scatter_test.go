package store

import (
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
)

const defaultFlushBytes = 32 << 20

func TestBufferShrinksOnlyWhileWritesHavePagesToThemselves(t *testing.T) {
	t.Parallel()
	const keys, size = 30_000, 256
	s := mustOpen(t, Options{Hooks: &hooks.Hooks{FreeSpace: func() uint64 { return 1 << 40 }}})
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
	if got := after(1, 1); got != defaultFlushBytes {
		t.Errorf("after single writes a flush starts at %d bytes", got)
	}
	if got := after(1500, keys/1500); got <= defaultFlushBytes/maxShrink || got > defaultFlushBytes*2/3 || s.spillAt.Load() != defaultFlushBytes {
		t.Errorf("after scattered writes a flush starts at %d bytes, and a staging's at %d", got, s.spillAt.Load())
	}
	if got := after(1500, 1); got != defaultFlushBytes {
		t.Errorf("after adjacent writes a flush starts at %d bytes", got)
	}
}

func TestOneTableKeepsAWholeBufferWhileItsPagesFit(t *testing.T) {
	t.Parallel()
	// 65,000 writes have changed all 15,000 pages of a file.
	s := scatter{cost: defaultFlushBytes, pages: 15_000}
	if got := s.flushBytes(1, int64(budget.Default.FlushPages()/pageBytes), defaultFlushBytes); got != defaultFlushBytes {
		t.Errorf("a flush starts at %d bytes", got)
	}
}
