package script

import (
	"context"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// About what gopher-lua allocates for each thing, with the room that it leaves for growth.
const (
	tableBytes    = 256
	itemBytes     = 80   // A place in a table's array.
	entryBytes    = 320  // Any other key and its value. Also a variable that a closure holds.
	arrayBytes    = 512  // Besides, for the first item of a table that was made empty,
	hashBytes     = 3072 // and for its first other key.
	functionBytes = 128
	threadBytes   = 512 << 10
)

// An abort is the panic that ends a run. No script can catch it.
type abort struct{ err error }

// A meter ends a run that has passed its time or its memory. Memory is charged
// when it is allocated, and never given back.
type meter struct {
	ctx       context.Context
	largeRuns semaphore
	large     bool // The run holds a place in largeRuns.
	bytes     int
	steps     int
	tables    map[*lua.LTable]tableSize
}

// A tableSize says what has been charged for the growth of a table.
type tableSize struct {
	items   int
	hasHash bool
}

func (m *meter) checkTime() {
	if m.ctx.Err() != nil {
		panic(abort{context.Cause(m.ctx)})
	}
}

// work notes n small steps within a library call, and now and then checks the time.
func (m *meter) work(n int) {
	if m.steps += n; m.steps >= 4096 {
		m.steps = 0
		m.checkTime()
	}
}

func (m *meter) charge(bytes int) { m.chargeEach(1, bytes) }

func (m *meter) chargeEach(count, bytes int) {
	if bytes > 0 && count > (MaxMemoryBytes-m.bytes)/bytes {
		panic(abort{ErrMemory})
	}
	m.bytes += count * bytes
	if m.bytes > smallMemoryBytes && !m.large {
		if err := m.largeRuns.acquire(m.ctx); err != nil {
			panic(abort{err})
		}
		m.large = true
	}
	m.work(1 + count*bytes)
}

func (m *meter) release() {
	if m.large {
		m.largeRuns.release()
	}
}

// newTable has room for a few keys other than items, if withHash is set.
func (m *meter) newTable(l *lua.LState, items int, withHash bool) *lua.LTable {
	m.chargeEach(items, itemBytes)
	m.charge(tableBytes)
	hash := 0
	if withHash {
		m.charge(2 * entryBytes)
		hash = 1
	}
	t := l.CreateTable(items, hash)
	m.tables[t] = tableSize{items: items, hasHash: withHash}
	return t
}

// arrayIndex returns the place of key in a table's array, or zero if it has none.
// gopher-lua allocates all the places before it too.
func arrayIndex(key lua.LValue) int {
	if n, ok := key.(lua.LNumber); ok && n >= 1 && n < lua.LNumber(lua.MaxArrayIndex) && n == lua.LNumber(int(n)) {
		return int(n)
	}
	return 0
}

// store is the one way in which a table changes after it has been made.
func (m *meter) store(l *lua.LState, t *lua.LTable, key, value lua.LValue) {
	m.work(1)
	if t.RawGet(key) == lua.LNil {
		if value == lua.LNil && key != lua.LNil {
			return
		}
		size := m.tables[t]
		switch index := arrayIndex(key); {
		case index > size.items:
			if size.items == 0 {
				m.charge(arrayBytes)
			}
			m.chargeEach(index-size.items, itemBytes)
			size.items = index
		case index == 0:
			if !size.hasHash {
				m.charge(hashBytes)
			}
			m.charge(entryBytes)
			size.hasHash = true
		}
		m.tables[t] = size
	}
	if n, ok := value.(lua.LNumber); ok {
		value = n // A copy. The interpreter's numbers come in blocks, each of which one number would keep alive.
	}
	l.RawSet(t, key, value)
}

// A buffer builds a string, and charges for it.
type buffer struct {
	*meter
	text strings.Builder
}

func (b *buffer) add(s string) {
	b.charge(2 * len(s))
	b.text.WriteString(s)
}

func (b *buffer) value() lua.LString { return lua.LString(b.text.String()) }
