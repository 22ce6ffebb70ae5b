package replica

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// A machine applies entries of the form key=value, and checks its contract.
type machine struct {
	node        *node
	g           *Group
	mu          sync.Mutex
	term        uint64 // While it leads.
	applied     uint64
	queue       []string
	waiting     map[string]chan bool
	confirmed   []uint64
	surrenders  int
	loads       int
	unreadable  string // Applying this key meets damage, until the next Load.
	surrendered bool
	applying    atomic.Pointer[func()] // Called before each entry is applied.
}

func (m *machine) check(ok bool, format string, args ...any) {
	if !ok {
		m.node.c.t.Errorf("node %d: "+format, append([]any{m.node.id}, args...)...)
	}
}

func (m *machine) Load(table *store.Table, _ Config) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.check(m.term == 0, "loaded while leading")
	m.applied, m.unreadable = table.Mark().Index, ""
	m.loads++
	return nil
}

func (m *machine) Apply(e Entry) error {
	if applying := m.applying.Load(); applying != nil {
		(*applying)()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	index, term, data := e.Index, e.Term, e.Data
	m.check(index == m.applied+1, "entry %d after %d", index, m.applied)
	m.check(m.term == 0 || term <= m.term, "an entry of term %d while leading term %d", term, m.term)
	key, value, _ := strings.Cut(string(data), "=")
	if data != nil {
		if key == "panic" {
			panic("boom")
		}
		m.g.Table().Set(cells, key, []byte(value))
		if key == m.unreadable {
			m.g.Table().Rollback()
			return fault.ErrCorrupt
		}
	}
	m.g.Table().Commit(e.Mark)
	m.applied = index
	if first, seen := m.node.c.history.LoadOrStore([2]uint64{uint64(m.g.Nest()), index}, key); seen {
		m.check(first == key, "entry %d is %q here and %q elsewhere", index, key, first)
	}
	if done := m.waiting[string(data)]; done != nil {
		done <- true
		delete(m.waiting, string(data))
	}
	return nil
}

func (m *machine) Lead(term uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.check(m.term == 0, "Lead without Follow")
	_, taken := m.node.c.history.LoadOrStore(fmt.Sprint(m.g.Nest(), "/", term), "")
	m.check(!taken, "term %d is led a second time", term)
	m.term, m.surrendered, m.waiting = term, false, map[string]chan bool{}
}

func (m *machine) Follow() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.check(m.term != 0, "Follow without Lead")
	for _, done := range m.waiting {
		done <- false
	}
	m.term, m.queue, m.waiting = 0, nil, nil
}

func (m *machine) Drain() []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.check(m.term != 0, "drained while not leading")
	if len(m.queue) == 0 {
		return nil
	}
	next := m.queue[0]
	m.queue = m.queue[1:]
	return []byte(next)
}

func (m *machine) Confirmed(round uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.check(m.term != 0, "round %d confirmed while not leading", round)
	m.confirmed = append(m.confirmed, round)
}

func (m *machine) Tick() {}

func (m *machine) Surrender(done func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.surrenders++
	m.surrendered = true
	done()
}
