package nest

import (
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

const (
	// maxEntry is where a log entry stops taking further commands.
	maxEntry = 1 << 20
	// proposalOverhead is roughly the memory that a proposal takes beside its command.
	proposalOverhead = 256
)

// A proposal is a command on its way into the log.
type proposal struct {
	data    []byte   // The command, encoded.
	keys    []string // Those that it may change.
	blocked int      // How many of those keys still have holders.
	owner   proposer

	room [1]string // For the usual single key.
}

// A proposer is told once how its proposal ended: with msg.Served and the command's outcome
// if it was applied, msg.NotKeeper if it never reached the log, and msg.InDoubt if the
// keeper's term ended while it was there.
type proposer interface {
	ended(out state.Outcome, end msg.Outcome)
}

type proposerFunc func(state.Outcome, msg.Outcome)

func (f proposerFunc) ended(out state.Outcome, end msg.Outcome) { f(out, end) }

// newProposal encodes c, and keeps none of its values.
func newProposal(c *state.Command) *proposal {
	w := codec.Writer{B: make([]byte, 0, c.Size())}
	c.Write(&w)
	p := &proposal{data: w.B}
	p.keys = p.room[:0]
	for i := range c.Ops {
		if op := &c.Ops[i]; op.Action.Changes() {
			p.keys = append(p.keys, op.Key)
		}
	}
	return p
}

func (p *proposal) size() int { return len(p.data) + proposalOverhead }

func (p *proposal) command() *state.Command {
	c := new(state.Command)
	c.Read(&codec.Reader{B: p.data})
	return c
}

// A pipeline carries a keeper's proposals into the log, in three stages:
//
//	blocked   until every holder of its keys has confirmed, or been waited out
//	queued    until the log is ready for more, when all are packed into one entry
//	inFlight  until that entry is applied
type pipeline struct {
	wake func() // Tells Raft of each queued proposal.

	blocked  map[string][]*proposal // By each key that they wait for.
	queued   []*proposal
	inFlight [][]*proposal // By entry, oldest first.

	pending int // Proposals at any stage.
	bytes   int // Their sizes, with those of the commands that wait for a lock.
}

func newPipeline(wake func()) *pipeline {
	return &pipeline{wake: wake, blocked: map[string][]*proposal{}}
}

// add takes on p. hasHolders is called once for each of its keys.
func (l *pipeline) add(p *proposal, hasHolders func(key string) bool) {
	l.pending++
	l.bytes += p.size()
	for _, key := range p.keys {
		if hasHolders(key) {
			l.blocked[key] = append(l.blocked[key], p)
			p.blocked++
		}
	}
	if p.blocked == 0 {
		l.enqueue(p)
	}
}

// release lets through what waited for the holders of key.
func (l *pipeline) release(key string) {
	for _, p := range l.blocked[key] {
		if p.blocked--; p.blocked == 0 {
			l.enqueue(p)
		}
	}
	delete(l.blocked, key)
}

func (l *pipeline) enqueue(p *proposal) {
	l.queued = append(l.queued, p)
	l.wake()
}

// drain packs what is queued into one entry, behind the keeper's wall time.
func (l *pipeline) drain(wall int64) []byte {
	n, size := 0, 0
	for n < len(l.queued) && (n == 0 || size+len(l.queued[n].data) <= maxEntry) {
		size += len(l.queued[n].data)
		n++
	}
	if n == 0 {
		return nil
	}
	w := codec.Writer{B: make([]byte, 0, size+16)}
	state.BeginEntry(&w, wall)
	entry := slices.Clone(l.queued[:n])
	for _, p := range entry {
		w.B = append(w.B, p.data...)
		p.data = w.B[len(w.B)-len(p.data):] // So that the command is in memory only once.
	}
	l.inFlight, l.queued = append(l.inFlight, entry), slices.Delete(l.queued, 0, n)
	return w.B
}

// takeApplied removes the oldest entry in flight, and returns its proposals. The entries of
// a keeper's own term are applied in the order in which they were drained.
func (l *pipeline) takeApplied() []*proposal {
	entry := l.inFlight[0]
	l.inFlight = slices.Delete(l.inFlight, 0, 1)
	l.pending -= len(entry)
	for _, p := range entry {
		l.bytes -= p.size()
	}
	return entry
}

// fail ends every proposal, because the keeper's term is over.
func (l *pipeline) fail() {
	old := *l
	*l = *newPipeline(l.wake)
	for _, p := range slices.Concat(old.inFlight...) {
		p.owner.ended(state.Outcome{}, msg.InDoubt)
	}
	for _, blocked := range old.blocked {
		for _, p := range blocked {
			if p.blocked--; p.blocked == 0 {
				old.queued = append(old.queued, p)
			}
		}
	}
	for _, p := range old.queued {
		p.owner.ended(state.Outcome{}, msg.NotKeeper)
	}
}
