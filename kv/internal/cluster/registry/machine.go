package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/replica"
)

// The registry's table has one row.
const (
	space store.Space = 'r'
	key               = "roster"
)

// maxPending bounds the commands that wait for a quorum.
const maxPending = 256

// ErrRetry means that this replica cannot decide the command now, and may or
// may not have proposed it. Send it again to the registry's keeper.
var ErrRetry = errors.New("the registry has no keeper with a majority")

// Stage fills a new registry table with r.
func Stage(s *store.Staging, r *Roster) error {
	value, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return s.Put(space, key, value)
}

// Read returns the roster in a registry table.
func Read(t *store.Table) (*Roster, error) {
	value, _, err := t.Get(space, key)
	if err != nil {
		return nil, err
	}
	r := new(Roster)
	if err := json.Unmarshal(value, r); err != nil {
		return nil, fmt.Errorf("%w: the roster: %w", fault.ErrCorrupt, err)
	}
	return r, nil
}

type entry struct {
	Ticket  uint64 // Matches the entry to the caller that waits for it.
	Command Command
}

type outcome struct {
	roster *Roster
	err    error
}

// A Machine is one replica of the registry.
type Machine struct {
	group   *replica.Group
	founded int
	changed func(*Roster)

	// Only for Load and Apply, which never overlap.
	table  *store.Table
	roster *Roster

	mu      sync.Mutex
	serving bool
	queue   [][]byte
	waiting map[uint64]chan<- outcome
}

// NewMachine returns the machine for g, in a cluster that was founded with that many
// nests. It calls changed with each roster that it loads or applies.
func NewMachine(g *replica.Group, founded int, changed func(*Roster)) *Machine {
	return &Machine{group: g, founded: founded, changed: changed, waiting: map[uint64]chan<- outcome{}}
}

// Propose records cmd through g, which must be the registry's group, and
// returns the roster that results.
func Propose(ctx context.Context, g *replica.Group, cmd Command) (*Roster, error) {
	ticket := ident.Random()
	data, err := json.Marshal(entry{ticket, cmd})
	if err != nil {
		return nil, err
	}
	done := make(chan outcome, 1)
	if m, ok := g.Machine().(*Machine); !ok || !m.enqueue(ticket, data, done) {
		return nil, ErrRetry
	}
	select {
	case o := <-done:
		return o.roster, o.err
	case <-ctx.Done():
		return nil, ErrRetry
	}
}

func (m *Machine) enqueue(ticket uint64, data []byte, done chan<- outcome) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.serving || len(m.waiting) >= maxPending {
		return false
	}
	m.waiting[ticket] = done
	m.queue = append(m.queue, data)
	m.group.Wake()
	return true
}

// Load implements replica.Machine.
func (m *Machine) Load(table *store.Table, _ replica.Config) error {
	r, err := Read(table)
	if err != nil {
		return err
	}
	m.table, m.roster = table, r.WithFounded(m.founded)
	m.changed(m.roster)
	return nil
}

// Apply implements replica.Machine.
func (m *Machine) Apply(e replica.Entry) error {
	err := m.apply(e.Data)
	if err == nil {
		m.table.Commit(e.Mark)
	}
	return err
}

func (m *Machine) apply(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	var e entry
	if err := json.Unmarshal(data, &e); err != nil {
		return fmt.Errorf("reading a registry entry: %w", err)
	}
	next, refusal := m.roster.Apply(e.Command)
	if next != m.roster {
		value, err := json.Marshal(next)
		if err != nil {
			return err
		}
		m.table.Set(space, key, value)
		m.roster = next
		m.changed(next)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if done, ok := m.waiting[e.Ticket]; ok {
		delete(m.waiting, e.Ticket)
		done <- outcome{next, refusal}
	}
	return nil
}

// Lead implements replica.Machine.
func (m *Machine) Lead(uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.serving = true
}

// Follow implements replica.Machine.
func (m *Machine) Follow() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.serving, m.queue = false, nil
	for _, done := range m.waiting {
		done <- outcome{err: ErrRetry}
	}
	clear(m.waiting)
}

// Drain implements replica.Machine.
func (m *Machine) Drain() []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.queue) == 0 {
		return nil
	}
	data := m.queue[0]
	m.queue = m.queue[1:]
	return data
}

// Surrender implements replica.Machine. The registry grants no leases, so
// there is nothing to wait for.
func (m *Machine) Surrender(done func()) {
	m.Follow()
	done()
}

// Confirmed implements replica.Machine.
func (m *Machine) Confirmed(uint64) {}

// Tick implements replica.Machine.
func (m *Machine) Tick() {}
