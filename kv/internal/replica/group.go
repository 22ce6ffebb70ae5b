package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

const (
	// maxAppendBytes bounds one message and one round of applying, though a
	// larger entry passes alone.
	maxAppendBytes = 1 << 20
	// The most that is on its way to one follower, in one group.
	maxFlowMessages = 256
	maxFlowBytes    = 4 << 20
	// maxRounds bounds the rounds that wait to be started. The oldest vanishes.
	maxRounds = 16
)

// A Group is this node's replica of one nest. Its lock guards the group, its
// table and its machine. Each method says whether it needs the lock.
type Group struct {
	sync.Mutex
	h      *Host
	nest   ident.Nest
	id     ID
	logger *slog.Logger

	// Guarded by h.mu.
	dirty bool
	inbox []message

	// The driver's alone.
	mail        []message
	unreachable []ident.Node
	backlog     int64
	ripe        bool // The last visit left work for reap.

	raft    *raft.RawNode // Stepped only by the driver, or while it waits. Nil while aside.
	hidden  uint64        // Entries at the end of the tail that Raft has yet to be told of.
	machine Machine
	table   *store.Table
	loaded  bool // The machine has read the table.
	ended   bool // Dropped, or the host has stopped.
	ticks   int
	tasks   []*task

	// Raft's state as of the last Ready, which is ahead of the disk.
	term, vote, commit uint64
	role               raft.StateType
	leader             ID
	tail               tail

	applied   uint64
	config    Config
	seat      []byte      // The id and configuration, encoded for the table's mark.
	committed []*pb.Entry // Handed over by Raft, and not yet applied.
	lastVital uint64      // The last entry whose commit followers must hear of at once.
	keepAfter uint64      // Some follower lacks the entries after this one.
	progress  progress

	logState
	steady
	leadership
	hurry      *hurry
	retirement *retirement

	installing bool // A new table is replacing the old one.
	damaged    bool
	repairing  bool
}

// Nest returns the nest of which g is a replica. It needs no lock.
func (g *Group) Nest() ident.Nest { return g.nest }

// Table returns the table, which is replaced before each Machine.Load. It needs the lock.
func (g *Group) Table() *store.Table { return g.table }

// Config returns the configuration as applied. It needs the lock.
func (g *Group) Config() Config { return g.config }

// Machine returns what Options.NewMachine made for g. It needs no lock.
func (g *Group) Machine() Machine { return g.machine }

// Leader returns the node that leads, or 0 if none is known. It needs the lock.
func (g *Group) Leader() ident.Node {
	if g.ended || g.retirement != nil {
		return 0
	}
	return g.leader.Node()
}

// Applied returns the index of the last applied entry. It needs the lock.
func (g *Group) Applied() uint64 { return g.applied }

// Wake says that the machine has something to drain. It needs the lock.
func (g *Group) Wake() {
	if g.awake {
		return
	}
	g.awake = true
	h := g.h
	h.mu.Lock()
	h.scheduleLocked(g)
	lazy := h.lazy
	h.mu.Unlock()
	if !lazy {
		signal(h.wake)
	}
}

// Confirm asks a quorum whether this node still leads, for Machine.Confirmed.
// A round may vanish. It needs the lock.
func (g *Group) Confirm(round uint64) {
	if g.leadTerm == 0 {
		return
	}
	if len(g.rounds) == maxRounds {
		g.rounds = g.rounds[1:]
	}
	g.rounds = append(g.rounds, round)
	g.h.schedule(g)
}

func (g *Group) locked(f func()) {
	g.Lock()
	defer g.Unlock()
	f()
}

// start makes the machine and Raft, before the driver knows of g.
func (g *Group) start() error {
	machine := g.h.o.NewMachine(g)
	g.Lock()
	defer g.Unlock()
	g.machine = machine
	if err := g.load(); err != nil {
		return err
	}
	return g.restartRaft()
}

func (g *Group) load() error {
	err := g.machine.Load()
	g.loaded = err == nil
	return g.survive(err)
}

// survive returns nil if err is damage that another replica can mend.
func (g *Group) survive(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, fault.ErrCorrupt) {
		if g.Damaged(err); g.damaged {
			return nil
		}
	}
	return fmt.Errorf("nest %d: %w", g.nest, err)
}

// restartRaft replaces Raft with a follower that knows only what the group has
// taken from it, as a restart would. It is also how a leader steps down.
func (g *Group) restartRaft() error {
	g.setRole(raft.StateFollower, 0)
	return g.startRaft(storage{g})
}

func (g *Group) startRaft(s raft.Storage) (err error) {
	// The new Raft takes the whole tail for synced.
	g.committed, g.waiting, g.applyFence = nil, nil, g.lastBatch
	g.raft, err = raft.NewRawNode(&raft.Config{
		ID: uint64(g.id), Storage: s, Applied: g.applied, Logger: raftLogger{g.logger},
		ElectionTick: cmp.Or(g.h.o.Hooks.ElectionTicks, electionTicks), HeartbeatTick: 1,
		AsyncStorageWrites: true, PreVote: true, CheckQuorum: true,
		StepDownOnRemoval: true, DisableProposalForwarding: true, ReadOnlyOption: raft.ReadOnlySafe,
		MaxSizePerMsg: maxAppendBytes, MaxInflightMsgs: maxFlowMessages, MaxInflightBytes: maxFlowBytes,
	})
	return err
}

// tellRaft steps a local message.
func (g *Group) tellRaft(kind pb.MessageType, from uint64, entries []*pb.Entry) error {
	m := message{kind: kind, from: from, entries: entries}
	return g.raft.Step(m.toRaft())
}

// end stops the group for good.
func (g *Group) end() {
	g.ended = true
	g.h.backlog -= g.backlog
	g.backlog = 0
	g.finishTasks(errEnded)
	g.setRole(raft.StateFollower, 0)
}

var errEnded = fmt.Errorf("%w: its replica was dropped or stopped", ErrNotLeader)

// A task is tried by the driver, with the lock held, at each visit until it is done.
type task struct {
	try    func() (done bool, err error)
	result chan error
}

// await has the driver run a task, which is never tried after await returns.
func (g *Group) await(ctx context.Context, try func() (bool, error)) error {
	t := &task{try, make(chan error, 1)}
	g.locked(func() {
		if g.tasks = append(g.tasks, t); g.ended {
			g.finishTasks(errEnded)
		}
	})
	g.h.schedule(g)
	select {
	case err := <-t.result:
		return err
	case <-ctx.Done():
	}
	g.locked(func() { t.try = func() (bool, error) { return true, nil } })
	return fault.Unavailable(context.Cause(ctx))
}

// once has the driver run f.
func (g *Group) once(f func() error) error {
	return g.await(g.h.ctx, func() (bool, error) { return true, f() })
}

func (g *Group) runTasks() {
	tasks := g.tasks
	g.tasks = nil
	for _, t := range tasks {
		if g.ended {
			t.result <- errEnded
		} else if done, err := t.try(); done || err != nil {
			t.result <- err
		} else {
			g.tasks = append(g.tasks, t)
		}
	}
}

func (g *Group) finishTasks(err error) {
	for _, t := range g.tasks {
		t.result <- err
	}
	g.tasks = nil
}
