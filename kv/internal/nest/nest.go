// Package nest runs one replica of a nest: it applies the log to the nest's state, and
// while the replica leads it is the keeper, which answers requests.
//
// One mutex guards a nest's state and its keeper. Nothing waits while holding it, not even
// for the disk: a request that must wait leaves a callback behind, and whatever needs the
// store's file is fetched first, by the applier or by the node's read pool. So the Raft
// driver and the readers of connections may call a nest at any time.
package nest

import (
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/balance/ants"
	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/clock"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/workers"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/lease"
	"github.com/pogokv/pogokv/kv/internal/lease/hot"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/replica"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// Env is what the nests of one node share. Its functions are called under a nest's lock,
// and must not block.
type Env struct {
	Self  ident.Node
	Nests int // How many the cluster was founded with.
	Lease time.Duration
	Clock *clock.Clock
	Ants  *ants.Ants
	// KeeperCache caches the cells that this node keeps.
	KeeperCache *hot.Table
	// Reads is the read pool, which fetches what is not in memory.
	Reads *workers.Queue
	Large LargeWrites
	// RecentEdits is how many bytes of its latest edits a new replica keeps for watches.
	RecentEdits int

	// BatchRows, unless it is zero, replaces state.BatchRows.
	BatchRows int
	// PinBytes, unless it is zero, replaces maxPinBytes.
	PinBytes int64

	// LowOnSpace reports whether this node's disk is nearly full.
	LowOnSpace func() bool
	// Catalog returns the latest feeds that this node has heard of.
	Catalog func() *change.Catalog
	// Members counts the cluster's members.
	Members func() int
	// Member says what is known of a member.
	Member func(ident.Node) Member
	// Arrived says that key now lives in a nest of which this node has a replica. It may be nil.
	Arrived func(key string, in ident.Nest)
	// Inquire finds out what became of a transaction that holds locks in a nest, and
	// resolves them. It may fail, and is then called again.
	Inquire func(in ident.Nest, txn state.TxnID)
	// Finish resolves a committed transaction in the other nests, and then has it
	// forgotten. It may fail, and is then called again.
	Finish func(txn state.TxnID, version uint64, others []ident.Nest)
}

// maxWaitingReads bounds the jobs that wait for the read pool. More are turned away.
const maxWaitingReads = 16 << 10

// NewReadPool starts a pool for Env.Reads. The caller closes it.
func NewReadPool() *workers.Queue { return workers.NewQueue(store.MaxReaders(), maxWaitingReads) }

// A Member is what a keeper needs to know of one of its voters.
type Member struct {
	Zone       string
	LowOnSpace bool
}

// A Nest is a replica.Machine.
type Nest struct {
	env   *Env
	group *replica.Group

	mu      sync.Mutex // Released only by unlock.
	state   *state.State
	config  replica.Config // As of the last applied entry.
	keeper  *keeper        // Nil unless the replica leads.
	views   checkViews
	recent  recentEdits
	replies replyQueue
}

// New returns the machine for a group.
func New(env *Env, g *replica.Group) *Nest {
	return &Nest{env: env, group: g, recent: recentEdits{maxBytes: env.RecentEdits}}
}

// Offline returns a maker of machines that only apply a stopped member's log.
func Offline(nests int) func(*replica.Group) replica.Machine {
	env := &Env{Nests: nests}
	return func(g *replica.Group) replica.Machine { return New(env, g) }
}

// unlock releases the mutex, and then sends the replies that were decided under it.
func (n *Nest) unlock() {
	replies := n.replies.take()
	n.mu.Unlock()
	replies.send()
}

// Load implements replica.Machine.
func (n *Nest) Load(table *store.Table, config replica.Config) error {
	s, err := state.Load(table, n.env.Nests)
	n.mu.Lock()
	defer n.unlock()
	n.state, n.config = s, config
	// A nest that is added to a running cluster sets Openings with its first cell. While that is
	// zero such a nest has had no cell, so the recent edits will be all that it has ever had.
	n.recent = recentEdits{maxBytes: n.recent.maxBytes, sinceOpening: err == nil && s.Openings() == 0}
	return err
}

// Apply implements replica.Machine. Only Load replaces the state, so it may be used here
// before the lock is taken.
func (n *Nest) Apply(e replica.Entry) error {
	entry, err := n.state.Prefetch(e.Data, n.isOnlyVoterOf(e.Replicas))
	if err != nil {
		return err
	}
	checksums, err := n.apply(e, entry)
	for _, id := range checksums {
		n.setViewAside(id)
	}
	return err
}

func (n *Nest) apply(e replica.Entry, entry *state.Entry) (checksums []uint64, err error) {
	n.mu.Lock()
	defer n.unlock()
	n.config = e.Replicas
	effects, err := n.state.Apply(entry, e.Mark, n.config.Size())
	if err != nil {
		return nil, err
	}
	n.recent.add(msg.Position(e.Index), effects.Edits)
	if k := n.keeper; k != nil && e.Term == k.term {
		k.applied(effects, len(e.Data) > 0)
	} else if err == nil {
		n.hintAtGuests(effects.Changes)
	}
	return effects.Checksums, nil
}

func (n *Nest) isOnlyVoter() bool { return n.isOnlyVoterOf(n.config) }

func (n *Nest) isOnlyVoterOf(c replica.Config) bool {
	return len(c.Voters) == 1 && !c.Joint() && c.Voters[0].Node() == n.env.Self
}

// Lead implements replica.Machine.
func (n *Nest) Lead(term uint64) {
	n.mu.Lock()
	defer n.unlock()
	n.keeper = newKeeper(n, term)
}

// Follow implements replica.Machine.
func (n *Nest) Follow() {
	n.asLeader(func(k *keeper) {
		n.keeper = nil
		k.depose()
	})
}

// Drain implements replica.Machine.
func (n *Nest) Drain() (entry []byte) {
	n.asLeader(func(k *keeper) { entry = k.packEntry() })
	return entry
}

// Confirmed implements replica.Machine.
func (n *Nest) Confirmed(round uint64) { n.asLeader(func(k *keeper) { k.confirmed(round) }) }

// Tick implements replica.Machine.
func (n *Nest) Tick() { n.asLeader((*keeper).tick) }

// Surrender implements replica.Machine.
func (n *Nest) Surrender(done func()) { n.asLeader(func(k *keeper) { k.surrender(done) }) }

// Notify takes a notice from a holder. A keeper that is surrendering needs them too.
func (n *Nest) Notify(from lease.Link, notice lease.Notice) {
	n.asLeader(func(k *keeper) {
		k.grants.Receive(from, notice)
		k.maybeSurrender()
	})
}

// asLeader takes the lock, and calls fn if the replica leads.
func (n *Nest) asLeader(fn func(*keeper)) {
	n.mu.Lock()
	defer n.unlock()
	if n.keeper != nil {
		fn(n.keeper)
	}
}

// whileServing takes the lock, and calls fn if the nest answers requests.
func (n *Nest) whileServing(fn func(*keeper)) (serving bool) {
	n.asLeader(func(k *keeper) {
		if serving = k.serving(); serving {
			fn(k)
		}
	})
	return serving
}

// Serving reports whether the nest answers requests.
func (n *Nest) Serving() bool { return n.whileServing(func(*keeper) {}) }

// Serve answers a request, now or later, by one call of reply, which must not block.
func (n *Nest) Serve(from msg.Peer, q *msg.Request, reply func(msg.Reply)) {
	c := incoming{Request: q, from: from, send: reply, nest: n}
	var p *proposal
	if q.Verb == msg.Propose {
		p = newProposal(&q.Command) // Copying the values is most of the work, and needs no lock.
	}
	if q.Verb == msg.Snapshot && q.Reader.Step == msg.ReleaseSnapshot {
		n.asLeader(func(k *keeper) { k.letGo(q.Reader.ID) }) // A keeper that is surrendering waits for this.
		reply(msg.Reply{})
		return
	}
	serving := n.whileServing(func(k *keeper) {
		switch q.Verb {
		case msg.Propose:
			k.acceptInTurn(c, p)
		case msg.Reserve:
			k.reserve(c)
		case msg.Release:
			k.release(q.Turn.ID)
			k.leaveLockQueue(q.Turn.ID)
			c.reply(msg.Reply{})
		case msg.Changes:
			k.serveChanges(c)
		case msg.Inquire:
			c.reply(msg.Reply{TxnStatus: k.txnStatus(q.Command.Txn), Version: k.state.CommitVersion(q.Command.Txn)})
		default:
			k.serveRead(c)
		}
	})
	if !serving {
		reply(msg.Reply{Outcome: msg.NotKeeper})
	}
}

// Meta returns the replica's counters.
func (n *Nest) Meta() state.Meta {
	n.mu.Lock()
	defer n.unlock()
	if n.state == nil {
		return state.Meta{}
	}
	return n.state.Meta()
}
