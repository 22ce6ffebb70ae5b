package replica

import (
	"log/slog"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

const (
	// maxAppendBytes bounds one message and one job of applying, though a larger entry
	// passes alone.
	maxAppendBytes = 1 << 20
	// The most that is on its way to one follower, in one group.
	maxFlowMessages = 256
	maxFlowBytes    = 4 << 20
)

// A replica is the Raft side of a Group. Only the driver touches it.
type replica struct {
	group  *Group
	driver *driver
	id     ID
	logger *slog.Logger

	raft    *raft.RawNode
	log     groupLog
	apply   applyStage
	config  Config // As of the entry apply.applied.
	ticks   int
	catchUp catchUp

	role        raft.StateType
	leader      ID
	leaderHeard int         // The tick of the leader's last append or heartbeat.
	lead        *leadership // Nil unless Raft has this replica lead.
	// retainAfter says that some follower lacks the entries after this one.
	retainAfter uint64

	election *earlyElection // Nil unless the replica campaigns ahead of Raft's timeout.
	removal  *removal       // Nil unless the replica has been removed.

	mail        mailbox // Taken from the work queue for the present step.
	tasks       []*task
	unreachable []ident.Node // The outbox could not send appends to these.
	proposing   bool         // It is among the driver's proposers.
	backlog     int64        // Its part of the driver's backlog.

	damaged, repairing bool
	mayResume          bool // The damage has failed neither a call nor an entry.
	ended              bool // It was dropped, or the host has stopped.
}

// step does all that the replica has to do, except to propose: it gives Raft what has
// happened, queues Raft's records and messages, and starts a job for the applier.
func (r *replica) step(tick bool) error {
	r.tasks = append(r.tasks, r.mail.tasks...)
	if r.ended {
		r.failTasks()
		return nil
	}
	if err := r.readMail(tick); err != nil {
		return err
	}
	r.takeReadies()
	results := r.runTasks()
	defer func() {
		r.publishStatus() // First, so that a task's caller finds its effect there.
		for _, result := range results {
			result.to <- result.err
		}
	}()
	if r.ended {
		return nil
	}
	r.upkeep()
	r.takeReadies()
	r.maybeApply()
	r.countBacklog()
	if !r.proposing && r.group.hasProposals.Load() {
		r.proposing = true
		r.driver.proposers = append(r.driver.proposers, r)
	}
	return nil
}

func (r *replica) readMail(tick bool) error {
	defer clear(r.mail.messages) // They would keep their bodies in memory.
	if err := r.mail.damage; err != nil {
		r.markDamaged(err)
	}
	if result := r.mail.applied; result != nil {
		if err := r.finishApply(result); err != nil {
			return err
		}
	}
	r.startRounds(r.mail.rounds)
	r.reportUnreachable()
	if tick {
		r.tick()
	}
	r.log.deliverSynced(r.deliver)
	for i := range r.mail.messages {
		if err := r.receive(&r.mail.messages[i]); err != nil {
			return err
		}
	}
	return nil
}

func (r *replica) tick() {
	r.ticks++
	r.catchUp.tick()
	for _, p := range r.peers() {
		p.stalled = min(p.stalled, r.driver.stall.length()) // It ends with ours, even if the peer is silent.
	}
	if r.machineLeads() {
		r.group.machine.Tick()
	}
	r.raft.Tick()
}

// upkeep does the work that is off the path of a write.
func (r *replica) upkeep() {
	r.setRole(r.role, r.leader)
	if r.lead != nil {
		r.sendSnapshots()
		r.advanceHandover()
	} else {
		r.maybeCampaign()
	}
	r.maybeRepair()
	r.advanceRemoval()
}

type taskResult struct {
	to  chan<- error
	err error
}

// runTasks tries each task, and returns the results of those that have ended.
func (r *replica) runTasks() (results []taskResult) {
	for _, t := range slices.Clone(r.tasks) {
		if r.ended {
			break // A task has ended the replica, which failed the other tasks.
		}
		r.tasks = r.tasks[1:]
		if done, err := t.run(r); done || err != nil {
			results = append(results, taskResult{t.result, err})
		} else {
			r.tasks = append(r.tasks, t)
		}
	}
	return results
}

func (r *replica) failTasks() {
	for _, t := range r.tasks {
		t.result <- errEnded
	}
	r.tasks = nil
}

// countBacklog brings the replica's part of the driver's backlog up to date.
func (r *replica) countBacklog() {
	backlog := r.log.bytes(r.apply.applied, r.log.last())
	r.driver.backlog += backlog - r.backlog
	r.backlog = backlog
}

// restartRaft replaces Raft with a follower that knows only what the replica has taken
// from the old one, as a restart would. It is also how a leader steps down.
func (r *replica) restartRaft() (err error) {
	r.setRole(raft.StateFollower, 0)
	// The new Raft takes the whole tail for synced, which it may not be yet.
	r.apply.committed, r.log.delayed, r.apply.notBefore = nil, nil, r.log.lastBatch
	r.raft, err = raft.NewRawNode(&raft.Config{
		ID: uint64(r.id), Storage: storage{r}, Applied: r.apply.applied, Logger: raftLogger{r.logger},
		ElectionTick: r.electionTimeout(), HeartbeatTick: 1,
		AsyncStorageWrites: true, PreVote: true, CheckQuorum: true,
		StepDownOnRemoval: true, DisableProposalForwarding: true, ReadOnlyOption: raft.ReadOnlySafe,
		MaxSizePerMsg: maxAppendBytes, MaxInflightMsgs: maxFlowMessages, MaxInflightBytes: maxFlowBytes,
	})
	return err
}

// tellRaft steps a local message.
func (r *replica) tellRaft(kind pb.MessageType, from uint64, entries []*pb.Entry) error {
	m := message{kind: kind, from: from, entries: entries}
	return r.raft.Step(m.toRaft())
}

// end stops the replica for good. Its applier ends after any job that it has.
func (r *replica) end() {
	if r.ended {
		return
	}
	r.ended = true
	r.driver.backlog -= r.backlog
	if r.apply.busy {
		r.driver.applying--
	}
	close(r.apply.jobs)
	r.tasks = append(r.tasks, r.group.host.queue.close(r.group)...)
	r.failTasks()
	r.setRole(raft.StateFollower, 0)
	r.publishStatus()
}
