package store

import (
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

const defaultFlushBytes = 32 << 20

func TestBufferShrinksOnlyWhileWritesHavePagesToThemselves(t *testing.T) {
	t.Parallel()
	const keys, size = 30_000, 256
	s := mustOpen(t, Options{Hooks: &hooks.Hooks{FreeSpace: func() uint64 { return 1 << 40 }}})
	table := install(t, s, 0, numbered(keys, size))
	for nest := range ident.Nest(15) {
		install(t, s, nest+1, nil)
	}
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
