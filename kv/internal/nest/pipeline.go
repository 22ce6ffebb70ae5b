package nest

import (
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/clock"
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
	data  []byte   // The command, encoded.
	keys  []string // The keys that the command may change.
	spans state.Spans
	// acrossNests says that its transaction may hold locks in other nests.
	acrossNests bool
	// forSnapshot marks a removal of overdue cells that a snapshot waits for. Unlike other changes,
	// it may enter a range that is held, as long as the hold's reader has not read the range.
	forSnapshot bool
	blocked     int // How many of its keys still have holders.
	owner       proposer
	// deadline is when its caller stops waiting, by the monotonic clock. Zero means never.
	deadline time.Duration
	arrival  uint64 // Orders the proposals that wait for the log.

	keyScratch [1]string // Backs keys for the usual single key, which spares an allocation.
}

// A proposer is told once how its proposal ended: with msg.Served and the command's outcome
// if it was applied, msg.NotKeeper or msg.Late if it never reached the log, and msg.InDoubt
// if the keeper's term ended while it was there.
type proposer interface {
	ended(out state.CommandResult, end msg.Outcome)
}

type proposerFunc func(state.CommandResult, msg.Outcome)

func (f proposerFunc) ended(out state.CommandResult, end msg.Outcome) { f(out, end) }

// newProposal encodes c, and keeps none of its values.
func newProposal(c *state.Command) *proposal {
	w := codec.Writer{B: make([]byte, 0, c.Size())}
	c.Write(&w)
	p := &proposal{data: w.B, spans: c.Spans, acrossNests: c.Txn != state.TxnID{}}
	p.keys = p.keyScratch[:0]
	for i := range c.Ops {
		if op := &c.Ops[i]; op.Action.Changes() {
			p.keys = append(p.keys, op.Key)
		}
	}
	return p
}

// mayChange reports whether p may change a key in keys.
func (p *proposal) mayChange(keys cell.KeySet) bool {
	return slices.ContainsFunc(p.keys, keys.Contains) || p.spans.MayChange(keys.Range)
}

func (p *proposal) size() int { return len(p.data) + proposalOverhead }

func (p *proposal) isLarge() bool { return p.size() > budget.Large }

func (p *proposal) command() *state.Command {
	c := new(state.Command)
	c.Read(&codec.Reader{B: p.data})
	return c
}

// A pipeline carries a keeper's proposals into the log, in three stages:
//
//	blocked   until every holder of its keys has confirmed, or been waited out
//	queued    until the log is ready for more, when many are packed into one entry
//	inFlight  until that entry is applied
type pipeline struct {
	wake func() // Tells Raft of each queued proposal.
	node *LargeWrites

	blocked  map[string][]*proposal // By each key that they wait for.
	queued   lanes
	inFlight []flight // Oldest first.

	pending int // Proposals at any stage.
	// The sizes of those proposals, and of the commands that wait for a lock.
	smallBytes, largeBytes int

	lastWasSmall bool // The last entry that was drained came from the small lane.
}

// A flight is an entry that has been proposed.
type flight struct {
	proposals []*proposal
	since     time.Duration
	bytes     int
	large     bool // It is from the large lane.
}

func newPipeline(wake func(), node *LargeWrites) *pipeline {
	return &pipeline{wake: wake, node: node, blocked: map[string][]*proposal{}}
}

// count adds a command of size bytes to what the keeper has taken on, or with a negative
// size takes one away.
func (l *pipeline) count(size int) {
	if max(size, -size) <= budget.Large {
		l.smallBytes += size
		return
	}
	l.largeBytes += size
	l.node.pending.Add(int64(size))
}

// hasRoom reports whether the keeper may take on p.
func (l *pipeline) hasRoom(p *proposal) bool {
	if p.isLarge() {
		return l.node.hasRoom(l.largeBytes)
	}
	return l.smallBytes <= maxSmallBytes
}

// forecast is [LargeWrites.forecast], or zero if there is no backlog to speak of.
func (l *pipeline) forecast(now time.Duration) (flight, queue time.Duration) {
	if int64(l.smallBytes)+l.node.pending.Load() <= maxEntry {
		return 0, 0
	}
	return l.node.forecast(now)
}

// expectedWait is how long p would take if it were added now.
func (l *pipeline) expectedWait(p *proposal, now time.Duration) time.Duration {
	flight, queue := l.forecast(now)
	if p.isLarge() {
		return queue + flight
	}
	return flight
}

// add takes on p. hasHolders is called once for each of its keys.
func (l *pipeline) add(p *proposal, hasHolders func(key string) bool) {
	l.pending++
	l.count(p.size())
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

// mayChange reports whether a proposal at any stage may change a key in keys.
func (l *pipeline) mayChange(keys cell.KeySet) bool {
	for _, blocked := range l.blocked {
		if anyMayChange(blocked, keys) {
			return true
		}
	}
	return anyMayChange(l.queued.small, keys) || anyMayChange(l.queued.large, keys) ||
		slices.ContainsFunc(l.inFlight, func(f flight) bool { return anyMayChange(f.proposals, keys) })
}

func anyMayChange(proposals []*proposal, keys cell.KeySet) bool {
	return slices.ContainsFunc(proposals, func(p *proposal) bool { return p.mayChange(keys) })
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
	l.queued.push(p)
	l.wake()
}

// takeLate removes the queued proposals that would not be applied by their deadline.
func (l *pipeline) takeLate(now time.Duration) []*proposal {
	flight, _ := l.forecast(now)
	applied := now + 2*flight // Better refused than in doubt.
	late := l.queued.remove(func(p *proposal) bool { return p.deadline != 0 && p.deadline < applied })
	l.forget(late)
	if len(late) > 0 && len(l.queued.large) == 0 {
		l.node.withdraw(l)
	}
	return late
}

// packEntry encodes the keeper's wall time and then queued proposals as one entry. Small proposals
// have priority. But after an entry of small ones, a large one goes next if it is the
// oldest of all and the node's log has room for it.
func (l *pipeline) packEntry(now clock.Instant) []byte {
	f := flight{since: now.Mono}
	switch largeIsDue := l.lastWasSmall || len(l.queued.small) == 0; {
	case largeIsDue && l.queued.largeIsOldest() && l.node.mayLog(l, now.Mono):
		f.proposals, l.lastWasSmall = l.queued.takeLarge(), false
	case len(l.queued.small) > 0:
		f.proposals, l.lastWasSmall = l.queued.takeSmall(), true
	default:
		return nil
	}
	for _, p := range f.proposals {
		f.bytes += len(p.data)
	}
	w := codec.Writer{B: make([]byte, 0, f.bytes+16)}
	state.BeginEntry(&w, now.Wall)
	for _, p := range f.proposals {
		w.B = append(w.B, p.data...)
		p.data = w.B[len(w.B)-len(p.data):] // So that the command is in memory only once.
	}
	if f.large = !l.lastWasSmall; f.large {
		l.node.logged(l, f.bytes, now.Mono)
	} else if len(f.proposals[0].keys) > 0 {
		l.node.smallAt.Store(int64(now.Mono))
	}
	l.inFlight = append(l.inFlight, f)
	return w.B
}

// takeApplied removes the oldest entry in flight, and returns its proposals. The entries of
// a keeper's own term are applied in the order in which they were drained.
func (l *pipeline) takeApplied(now time.Duration) []*proposal {
	f := l.inFlight[0]
	l.inFlight = slices.Delete(l.inFlight, 0, 1)
	l.forget(f.proposals)
	if f.large || f.bytes > budget.Large {
		l.node.measure(f.bytes, now-f.since, now)
	}
	if f.large {
		l.node.add(-f.bytes, now)
	}
	return f.proposals
}

func (l *pipeline) forget(ended []*proposal) {
	l.pending -= len(ended)
	for _, p := range ended {
		l.count(-p.size())
	}
}

// fail ends every proposal, because the keeper's term is over.
func (l *pipeline) fail(now time.Duration) {
	inFlight, blocked, unsent := l.inFlight, l.blocked, slices.Concat(l.queued.small, l.queued.large)
	l.node.withdraw(l)
	l.node.pending.Add(-int64(l.largeBytes))
	*l = *newPipeline(l.wake, l.node)
	for _, f := range inFlight {
		if f.large {
			l.node.add(-f.bytes, now)
		}
		for _, p := range f.proposals {
			p.owner.ended(state.CommandResult{}, msg.InDoubt)
		}
	}
	for _, waiting := range blocked {
		for _, p := range waiting {
			if p.blocked--; p.blocked == 0 {
				unsent = append(unsent, p)
			}
		}
	}
	for _, p := range unsent {
		p.owner.ended(state.CommandResult{}, msg.NotKeeper)
	}
}
