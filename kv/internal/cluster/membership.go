package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/wire"
)

// A membership is what this node knows of who is in the cluster: the latest
// roster, and each member's latest start. It keeps both in the node's record.
// It calls no other part with its lock held.
type membership struct {
	self       identity
	name, zone string       // From the options. Empty keeps those in the roster.
	store      *store.Store // Nil for a visitor.
	life       *lifetime
	changed    func() // Called after a change of the roster or of an incarnation.

	latest    atomic.Pointer[registry.Roster] // Written with mu held. Never nil.
	nests     atomic.Pointer[NestTable]       // Of that roster.
	wakeSaver wakeup

	mu      sync.Mutex
	rec     record
	unsaved bool
}

func newMembership(self identity, o Options, s *store.Store, rec record, life *lifetime, changed func()) *membership {
	m := &membership{self: self, name: o.Name, zone: o.Zone, store: s, life: life, changed: changed, wakeSaver: newWakeup(), rec: rec}
	m.publish(&registry.Roster{})
	if !rec.empty() {
		m.publish(rec.Roster)
	}
	return m
}

func (m *membership) publish(r *registry.Roster) {
	m.nests.Store(newNestTable(r.Nests))
	m.latest.Store(r)
}

// roster takes no lock. The roster is empty until the node is in a cluster.
func (m *membership) roster() *registry.Roster { return m.latest.Load() }

// record returns a copy of the node's record.
func (m *membership) record() record {
	m.mu.Lock()
	defer m.mu.Unlock()
	rec := m.rec
	rec.Incarnations = maps.Clone(rec.Incarnations)
	return rec
}

// ownEntry returns this node's entry of the roster, as its options would have it.
func (m *membership) ownEntry() registry.Member {
	old, _ := m.roster().Member(m.self.id)
	return registry.Member{
		ID:   m.self.id,
		Name: cmp.Or(m.name, old.Name, defaultName(m.self.id)),
		Zone: cmp.Or(m.zone, old.Zone),
		Addr: m.self.addr,
		Boot: m.self.boot,
	}
}

// adopt takes r, which may be nil, as the roster if it is the latest yet.
func (m *membership) adopt(r *registry.Roster) {
	m.mu.Lock()
	newer := r != nil && r.Version > m.roster().Version
	if newer {
		m.publish(r)
		m.rec.Roster, m.unsaved = r, true
		for _, id := range r.Retired {
			delete(m.rec.Incarnations, id)
		}
	}
	m.mu.Unlock()
	if !newer {
		return
	}
	m.wakeSaver.wake()
	m.changed()
	if r.IsRetired(m.self.id) {
		m.life.fail(ErrRemoved)
	}
}

// vet refuses the handshake of a former member, or of an old copy of a member.
func (m *membership) vet(id ident.Node, extra helloExtra) error {
	if m.roster().IsRetired(id) {
		return &wire.Refusal{Code: refusedRemoved, Reason: fmt.Sprintf("node %v was removed", id)}
	}
	m.mu.Lock()
	known := m.rec.Incarnations[id]
	m.mu.Unlock()
	if known.contradicts(extra.Boot, extra.Nonces) {
		m.life.log.Warn("refusing a member that runs on an old copy of its directory", "node", id, "addr", extra.Addr)
		return &wire.Refusal{Code: refusedOldCopy, Reason: fmt.Sprintf("node %v does not remember its start number %d", id, known.Boot)}
	}
	return nil
}

// admit vets a member's handshake, and remembers this start of the member.
func (m *membership) admit(id ident.Node, extra helloExtra) error {
	if err := m.vet(id, extra); err != nil {
		return err
	}
	m.remember(id, incarnation{Boot: extra.Boot, Nonce: extra.Nonces[0], Addr: extra.Addr})
	return nil
}

// learn takes in what another member remembers of everyone's starts. The node
// stops if that shows it to be an old copy.
func (m *membership) learn(incarnations map[ident.Node]incarnation) {
	if k, ok := incarnations[m.self.id]; ok && k.contradicts(m.self.boot, m.self.nonces) {
		m.life.fail(fmt.Errorf("%s: %w", m.self.dir, ErrOldCopy))
	}
	for id, k := range incarnations {
		m.remember(id, k)
	}
}

func (m *membership) remember(id ident.Node, k incarnation) {
	m.mu.Lock()
	newer := id != m.self.id && k.Boot > m.rec.Incarnations[id].Boot && !m.roster().IsRetired(id)
	if newer {
		if m.rec.Incarnations == nil {
			m.rec.Incarnations = map[ident.Node]incarnation{}
		}
		m.rec.Incarnations[id], m.unsaved = k, true
	}
	m.mu.Unlock()
	if newer {
		m.wakeSaver.wake()
		m.changed()
	}
}

// incarnations returns the latest known start of each member, this one included.
func (m *membership) incarnations() map[ident.Node]incarnation {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := map[ident.Node]incarnation{}
	maps.Copy(all, m.rec.Incarnations)
	if self := m.self; len(self.nonces) > 0 {
		all[self.id] = incarnation{Boot: self.boot, Nonce: self.nonces[0], Addr: self.addr}
	}
	return all
}

// addrOf returns where member is now. One that has moved says so in its
// handshake, before the registry has a majority to record it.
func (m *membership) addrOf(member registry.Member) string {
	if member.ID == m.self.id && m.self.addr != "" {
		return m.self.addr
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if k := m.rec.Incarnations[member.ID]; k.Boot > member.Boot {
		return k.Addr
	}
	return member.Addr
}

// otherAddrs returns the other members' addresses, by node id.
func (m *membership) otherAddrs() map[uint64]string {
	addrs := map[uint64]string{}
	for _, member := range m.roster().Members {
		if addr := m.addrOf(member); member.ID != m.self.id && addr != "" {
			addrs[uint64(member.ID)] = addr
		}
	}
	return addrs
}

// save syncs the record with change made to it. Others see the change only once
// it is on disk. One goroutine at a time calls save: Start, then saveLoop, then
// the teardown.
func (m *membership) save(change func(*record)) error {
	m.mu.Lock()
	m.unsaved = false
	m.mu.Unlock()
	if m.store != nil {
		rec := m.record()
		change(&rec)
		if err := rec.write(m.store); err != nil {
			return err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.rec)
	return nil
}

func (m *membership) saveIfChanged() error {
	m.mu.Lock()
	unsaved := m.unsaved
	m.mu.Unlock()
	if !unsaved {
		return nil
	}
	return m.save(func(*record) {})
}

func (m *membership) saveLoop() {
	for {
		select {
		case <-m.life.ctx.Done():
			return
		case <-m.wakeSaver:
			if err := m.saveIfChanged(); err != nil {
				m.life.fail(err)
			}
		}
	}
}
