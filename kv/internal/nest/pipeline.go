package nest

import (
	"bytes"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
)

// A pipeline carries a keeper's commands into the log:
//
//	gated    until every holder of its keys has confirmed, or been waited out
//	queued   until the log is ready for more, when all are packed into an entry
//	flight   until that entry is applied
//
// A command's keys are busy all the way, even if its caller has given up. That
// matters only to grants, so the book is not told until another node asks for anything.
type pipeline struct {
	gated   map[string][]*proposal
	queued  []*proposal
	flight  [][]*proposal // By entry, oldest first.
	pending int           // Proposals at any stage.
	weight  int           // Their sizes, with what waits on a lock.
	encoder codec.Writer  // Here, since a local one would be allocated.
	// scratch holds small commands while they are queued, and is free once none is.
	scratch []byte
	spare   []*proposal // An applied entry's list, for the next queue.
	idle    []*write    // For use again.
	booking bool        // The book knows of every busy key.
}

const (
	scratchBytes = 8 << 10
	maxSpare     = 256
)

// maxEntry is where an entry stops taking further commands.
const maxEntry = 1 << 20

// A fate is what became of a proposal.
type fate int

const (
	done    fate = iota // It was applied.
	unsent              // It was never proposed.
	inDoubt             // It was proposed, and the term ended.
)

type proposal struct {
	data   []byte   // The command, encoded.
	keys   []string // Those that it makes busy.
	gates  int      // How many of them still have holders.
	booked bool     // The book knows of them.
	done   func(state.Outcome, fate)
	key    [2]string // Room for the usual few keys.
}

// propose sends a command on its way, and calls done exactly once, later. It
// keeps no memory of the command's.
func (k *keeper) propose(c *state.Command, done func(state.Outcome, fate)) {
	k.proposeIn(new(proposal), c, done)
}

// proposeIn is propose, in the memory of p.
func (k *keeper) proposeIn(p *proposal, c *state.Command, done func(state.Outcome, fate)) {
	k.encoder.B = k.roomFor(c.Size())
	c.Write(&k.encoder)
	p.data, p.done, k.encoder.B = k.encoder.B, done, nil
	p.keys = p.key[:0]
	k.pending++
	k.weight += p.size()

	for i := range c.Ops {
		if op := &c.Ops[i]; op.Action.Changes() {
			p.keys = append(p.keys, op.Key)
		}
	}
	if p.booked = false; k.booking {
		k.makeBusy(p)
	}
	if p.gates == 0 {
		k.enqueue(p)
	} else if len(p.data) <= scratchBytes {
		p.data = bytes.Clone(p.data)
	}
}

// makeBusy tells the book of p's keys, and gates p on those that have holders.
func (k *keeper) makeBusy(p *proposal) {
	p.booked = true
	now := k.env.Clock.Mono()
	for _, key := range p.keys {
		if !k.book.Begin(key, now) {
			k.gated[key] = append(k.gated[key], p)
			p.gates++
		}
	}
}

// startBooking must come before the book has any holder, so nothing is gated.
func (k *keeper) startBooking() {
	k.booking = true
	for _, p := range append(slices.Concat(k.flight...), k.queued...) {
		k.makeBusy(p)
	}
}

func (k *keeper) roomFor(size int) []byte {
	if k.scratch == nil {
		k.scratch = make([]byte, 0, scratchBytes)
	}
	used := len(k.scratch)
	if used+size > scratchBytes {
		return make([]byte, 0, size)
	}
	k.scratch = k.scratch[:used+size]
	return k.scratch[used : used : used+size]
}

const proposalOverhead = 256

func (p *proposal) size() int { return len(p.data) + proposalOverhead }

// cleared lets through what waited for the holders of key.
func (k *keeper) cleared(key string) {
	for _, p := range k.gated[key] {
		if p.gates--; p.gates == 0 {
			k.enqueue(p)
		}
	}
	delete(k.gated, key)
}

func (k *keeper) enqueue(p *proposal) {
	if k.queued = append(k.queued, p); len(k.queued) == 1 {
		k.group.Wake()
	}
}

// drain packs what is queued into one entry.
func (k *keeper) drain() []byte {
	n, size := 0, 0
	for n < len(k.queued) && (n == 0 || size+len(k.queued[n].data) <= maxEntry) {
		size += len(k.queued[n].data)
		n++
	}
	if n == 0 {
		return nil
	}
	w := codec.Writer{B: make([]byte, 0, size+10)}
	w.Int(k.now().Wall)
	for _, p := range k.queued[:n] {
		w.B = append(w.B, p.data...)
		p.data = w.B[len(w.B)-len(p.data):]
	}
	if n < len(k.queued) {
		k.flight, k.queued = append(k.flight, k.queued[:n:n]), k.queued[n:]
	} else {
		k.flight, k.queued, k.spare, k.scratch = append(k.flight, k.queued), k.spare, nil, k.scratch[:0]
	}
	return w.B
}

// finishEntry hands out the outcomes of the oldest entry in flight. Entries of
// our own term are applied in the order in which they were drained.
func (k *keeper) finishEntry(outcomes []state.Outcome) {
	entry := k.flight[0]
	k.flight = slices.Delete(k.flight, 0, 1)
	for i, p := range entry {
		k.pending--
		k.weight -= p.size()
		// The refresh goes before the reply, so a writer's next read is local.
		for _, key := range p.keys {
			if p.booked && k.book.End(key) {
				k.settle(key)
			}
		}
		p.done(outcomes[i], done)
	}
	if len(k.parked) > 0 {
		for _, p := range entry {
			for _, key := range p.keys {
				k.unpark(key) // Reads wait for an overdue cell to go.
			}
		}
	}
	if clear(entry); cap(entry) <= maxSpare {
		if k.spare = entry[:0]; k.queued == nil {
			k.queued, k.spare = k.spare, nil
		}
	}
}

func (k *keeper) failProposals() {
	p := k.pipeline
	k.pipeline = pipeline{}
	for _, entry := range p.flight {
		for _, x := range entry {
			x.done(state.Outcome{}, inDoubt)
		}
	}
	for _, gated := range p.gated {
		for _, x := range gated {
			if x.gates--; x.gates == 0 {
				p.queued = append(p.queued, x)
			}
		}
	}
	for _, x := range p.queued {
		x.done(state.Outcome{}, unsent)
	}
}
