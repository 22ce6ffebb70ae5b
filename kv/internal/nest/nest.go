// Package nest runs one replica of a nest: it applies the log to the nest's
// state, and while the replica leads it is the keeper, which answers requests.
//
// Everything here happens under the lock of the replica's group, and nothing
// blocks: a request that must wait leaves a callback behind. It may import ants,
// cell, clock, codec, fault, hot, ident, lease, msg, replica, state, store and
// placement.
package nest

import (
	"time"

	"github.com/pogokv/pogokv/kv/internal/balance/ants"
	"github.com/pogokv/pogokv/kv/internal/base/clock"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/lease"
	"github.com/pogokv/pogokv/kv/internal/lease/hot"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/replica"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// Env is what the nests of one node share. Its functions are called under a
// group's lock, and must not block.
type Env struct {
	Self  ident.Node
	Nests int
	Lease time.Duration
	Clock *clock.Clock
	Ants  *ants.Ants
	// Hot caches the cells that this node keeps.
	Hot *hot.Table

	// LowOnSpace reports whether this node's disk is nearly full.
	LowOnSpace func() bool
	// Members counts the cluster's members.
	Members func() int
	// Member says what is known of a member.
	Member func(ident.Node) Member
	// Arrived says that key now lives in a nest that this node keeps.
	Arrived func(key string, in ident.Nest)
	// Inquire finds out what became of an attempt that holds locks in a nest, and
	// resolves them. It may fail, and is then called again.
	Inquire func(in ident.Nest, a state.Attempt)
	// Finish resolves a committed attempt in the other nests, and then has it
	// forgotten. It may fail, and is then called again.
	Finish func(a state.Attempt, others []ident.Nest)
}

// A Member is what a keeper needs to know of one of its voters.
type Member struct {
	Zone       string
	LowOnSpace bool
}

// A Nest is a replica.Machine.
type Nest struct {
	env    *Env
	group  *replica.Group
	state  *state.State
	keeper *keeper // Nil unless the replica leads.
	traps  []*Trap
}

// New returns the machine for a group.
func New(env *Env, g *replica.Group) *Nest { return &Nest{env: env, group: g} }

// Load implements replica.Machine.
func (n *Nest) Load() error {
	s, err := state.Load(n.group.Table(), n.env.Nests)
	if err == nil {
		n.state = s
	}
	return err
}

// Apply implements replica.Machine.
func (n *Nest) Apply(_, term uint64, data []byte) error {
	if len(n.traps) > 0 {
		n.springTraps()
	}
	config := n.group.Config()
	effects, err := n.state.Apply(data, config.Size(), n.alone(config))
	if k := n.keeper; err == nil && k != nil && term == k.term {
		k.applied(effects, len(data) > 0)
	}
	return err
}

func (n *Nest) alone(c replica.Config) bool {
	return len(c.Voters) == 1 && !c.Joint() && c.Voters[0].Node() == n.env.Self
}

// Lead implements replica.Machine.
func (n *Nest) Lead(term uint64) { n.keeper = newKeeper(n, term) }

// Follow implements replica.Machine.
func (n *Nest) Follow() {
	if k := n.keeper; k != nil {
		n.keeper = nil
		k.depose()
	}
}

// Drain implements replica.Machine.
func (n *Nest) Drain() []byte {
	if n.keeper == nil {
		return nil
	}
	return n.keeper.drain()
}

// Confirmed implements replica.Machine.
func (n *Nest) Confirmed(round, _ uint64) {
	if n.keeper != nil {
		n.keeper.confirmed(round)
	}
}

// Tick implements replica.Machine.
func (n *Nest) Tick() {
	if n.keeper != nil {
		n.keeper.tick()
	}
}

// Surrender implements replica.Machine.
func (n *Nest) Surrender(done func()) {
	if n.keeper != nil {
		n.keeper.surrender(done)
	}
}

// Serving reports whether the nest answers requests. The caller holds the lock.
func (n *Nest) Serving() bool { return n.keeper != nil && n.keeper.serving() }

// withKeeper takes the lock, and calls fn if the nest answers requests.
func (n *Nest) withKeeper(fn func(*keeper)) bool {
	n.group.Lock()
	defer n.group.Unlock()
	ok := n.Serving()
	if ok {
		fn(n.keeper)
	}
	return ok
}

// A call is a request with who asked, and how to answer.
type call struct {
	*msg.Request
	from  msg.Peer
	reply func(msg.Reply)
}

// Serve answers a request, now or later, by one call of reply under the lock. So
// replies and notices leave in the order in which the keeper decided them.
func (n *Nest) Serve(from msg.Peer, q *msg.Request, reply func(msg.Reply)) {
	n.group.Lock()
	defer n.group.Unlock()
	if !n.Serving() {
		reply(msg.Reply{Outcome: msg.NotKeeper})
		return
	}
	k, c := n.keeper, call{q, from, reply}
	switch q.Verb {
	case msg.Propose:
		k.accept(c)
	case msg.Inquire:
		reply(msg.Reply{TxnStatus: k.fate(q.Command.Attempt)})
	default:
		k.look(c)
	}
}

// Notify takes a notice from a holder. A keeper that is surrendering needs them.
func (n *Nest) Notify(from lease.Link, notice lease.Notice) {
	n.group.Lock()
	defer n.group.Unlock()
	if k := n.keeper; k != nil {
		k.book.Receive(from, notice)
		k.maybeSurrender()
	}
}

// Meta returns the replica's counters.
func (n *Nest) Meta() state.Meta {
	n.group.Lock()
	defer n.group.Unlock()
	if n.state == nil {
		return state.Meta{}
	}
	return n.state.Meta()
}

// Offline returns a maker of machines that only apply a stopped member's log.
func Offline(nests int) func(*replica.Group) replica.Machine {
	env := &Env{Nests: nests}
	return func(g *replica.Group) replica.Machine { return New(env, g) }
}
