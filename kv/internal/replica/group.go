package replica

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// maxRounds bounds the ReadIndex rounds that wait to be started. The oldest vanishes.
const maxRounds = 16

// A Group is the handle on this node's replica of one nest. It is safe for concurrent
// use. Its methods pass work to the driver, or read what the driver has published.
type Group struct {
	host    *Host
	nest    ident.Nest
	id      ID
	machine Machine
	replica *replica // Only for the driver, and for the tasks that the driver runs.

	mailbox mailbox // Guarded by the mutex of the host's work queue.
	// hasProposals is set by Wake, and cleared by the driver before it drains the machine.
	hasProposals atomic.Bool

	table  atomic.Pointer[store.Table]
	status publishedStatus
}

// Nest returns the nest of which g is a replica.
func (g *Group) Nest() ident.Nest { return g.nest }

// Table returns the table that the machine was last given.
func (g *Group) Table() *store.Table { return g.table.Load() }

// Machine returns what Options.NewMachine made for g.
func (g *Group) Machine() Machine { return g.machine }

// Wake says that the machine has one more write to propose.
func (g *Group) Wake() {
	g.host.queue.proposals.Add(1)
	if !g.hasProposals.Load() && !g.hasProposals.Swap(true) {
		g.host.queue.scheduleForNextBatch(g)
	}
}

// Confirm starts a ReadIndex round, which asks a quorum whether this node still leads.
// The answer goes to Machine.Confirmed. A round may vanish.
func (g *Group) Confirm(round uint64) {
	g.host.queue.post(g, func(m *mailbox) {
		if len(m.rounds) == maxRounds {
			m.rounds = m.rounds[1:]
		}
		m.rounds = append(m.rounds, round)
	})
}

var errEnded = fmt.Errorf("%w: its replica was dropped or stopped", ErrNotLeader)

// A task is work that needs a replica's Raft state. The driver tries it at each step of
// the replica, until it is done.
type task struct {
	mu     sync.Mutex // Held during a try, so that a caller can withdraw the task.
	try    func(*replica) (done bool, err error)
	result chan error
}

func (t *task) run(r *replica) (done bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.try == nil {
		return true, nil
	}
	return t.try(r)
}

func (t *task) withdraw() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.try = nil
}

func (g *Group) submit(try func(*replica) (bool, error)) *task {
	t := &task{try: try, result: make(chan error, 1)}
	g.host.queue.post(g, func(m *mailbox) {
		if m.closed {
			t.result <- errEnded
		} else {
			m.tasks = append(m.tasks, t)
		}
	})
	return t
}

// await has the driver run a task, which is never tried after await returns.
func (g *Group) await(ctx context.Context, try func(*replica) (done bool, err error)) error {
	t := g.submit(try)
	select {
	case err := <-t.result:
		return err
	case <-ctx.Done():
		t.withdraw()
		return fault.Unavailable(context.Cause(ctx))
	}
}

// call has the driver run f once, and waits for that.
func (g *Group) call(f func(*replica) error) error {
	return g.await(g.host.ctx, func(r *replica) (bool, error) { return true, f(r) })
}

// post has the driver run f once, and does not wait.
func (g *Group) post(f func(*replica)) {
	g.submit(func(r *replica) (bool, error) { f(r); return true, nil })
}
