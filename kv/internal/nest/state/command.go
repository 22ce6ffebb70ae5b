package state

import (
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/once"
)

// A TxnID names one try at a commit across nests. A retry takes a new one.
type TxnID struct {
	Anchor       ident.Nest
	Term, Number uint64
}

// Write appends the transaction.
func (a *TxnID) Write(w *codec.Writer) {
	w.Uint(uint64(a.Anchor))
	w.Uint(a.Term)
	w.Uint(a.Number)
}

// Read reads a transaction.
func (a *TxnID) Read(r *codec.Reader) {
	a.Anchor, a.Term, a.Number = ident.Nest(r.Uint()), r.Uint(), r.Uint()
}

func (a TxnID) key() string {
	var w codec.Writer
	a.Write(&w)
	return string(w.B)
}

// A Step is the kind of a Command. The numbers are stored in logs.
type Step byte

// The steps.
const (
	// Write applies each op on its own.
	Write Step = iota + 1
	// Prepare checks all ops, locks their keys and stores them, or is refused. Either way it may
	// first remove overdue cells, as a Commit may.
	Prepare
	// Commit checks all ops and applies them, or is refused. With Others it
	// records that the transaction is committed. It resolves what the transaction has prepared here.
	Commit
	// Resolve applies what the transaction prepared, and unlocks it.
	Resolve
	// Abort unlocks what the transaction prepared.
	Abort
	// Forget drops the record of a commit that all nests have resolved.
	Forget
	// EnableLeases sets Meta.LeasesEnabled.
	EnableLeases
	// Surrender clears Meta.LeasesMayRemain.
	Surrender
	// Settle tells what came of a call's tries here, and has those up to Try refused.
	Settle
	// Lift raises the counter to Version, so that no later change gets that version or a lower one.
	Lift
	// AddPin begins to save the old records of a range; see Pin.
	AddPin
	// TrimPin narrows or ends a pin, and deletes some of the records that it no longer needs.
	TrimPin
	// Checksum changes nothing. It marks the entry at which the replicas are to be compared.
	Checksum
	// SetFeeds has the nest record for the feeds of Catalog, unless it has a later one.
	SetFeeds
	// TrimFeed drops the oldest changes of a feed.
	TrimFeed
	// Clear removes the records at the keys of Ops, which Txn has deleted, and unlocks all but Spans.
	Clear
)

func (step Step) hasSpans() bool { return step == Prepare || step == Commit || step == Clear }

// A Command is one change to a nest. A log entry holds as many commands
// as were waiting; see Format.
type Command struct {
	Step   Step
	Ops    []cell.Op
	Txn    TxnID
	Others []ident.Nest
	// Try is set in a Settle, and in a Write or a Commit that a user's call has sent.
	Try once.Try
	// Places is the number of results that a Settle gives.
	Places int
	// Pin is set in an AddPin, a TrimPin and a Checksum.
	Pin *PinChange

	// Version is, in a Commit, the highest counter of the nests that have prepared. In a
	// Resolve it is the commit's version, and in a Lift the least counter.
	Version uint64

	Catalog  *change.Catalog // For a SetFeeds.
	Trimming *Trimming       // For a TrimFeed.

	// Cells is, in a Commit, how many cells its ranges had. It is stored as the outcome of Try.
	Cells int64

	// For a Prepare, a Commit or a Clear.
	Spans Spans
	Batch *Batch
	// Openings is how many nests the coordinator knows to have been opened since the founding.
	Openings uint64
}

// Write appends the command.
func (c *Command) Write(w *codec.Writer) {
	w.Byte(byte(c.Step))
	codec.WriteList(w, c.Ops, (*cell.Op).Write)
	if c.Step != Write {
		c.Txn.Write(w)
		writeNests(w, c.Others)
		w.Uint(c.Version)
	}
	if c.Step.hasSpans() {
		(&spanLock{spans: c.Spans, batch: c.Batch}).write(w)
		w.Uint(c.Openings)
		w.Int(c.Cells)
	}
	if c.Step.hasPin() {
		c.Pin.write(w)
	}
	switch c.Step {
	case SetFeeds:
		c.Catalog.Write(w)
	case TrimFeed:
		c.Trimming.write(w)
	}
	c.writeTry(w)
}

// Read reads a command. Its values share the reader's memory.
func (c *Command) Read(r *codec.Reader) { c.read(r, CurrentFormat, nil) }

// read appends the ops of a Write to room. Those of other steps may be kept.
func (c *Command) read(r *codec.Reader, format Format, room []cell.Op) {
	*c = Command{Step: Step(r.Byte())}
	if c.Step == Write {
		c.Ops = codec.AppendList(room, r, (*cell.Op).Read)
	} else {
		c.Ops = codec.ReadList(r, (*cell.Op).Read)
		c.Txn.Read(r)
		if c.Others = readNests(r); format > Format1 {
			c.Version = r.Uint()
		}
	}
	if c.Step.hasSpans() && format >= Format2 {
		var l spanLock
		l.read(r)
		c.Spans, c.Batch, c.Openings, c.Cells = l.spans, l.batch, r.Uint(), r.Int()
	}
	switch c.Step {
	case SetFeeds:
		c.Catalog = new(change.Catalog)
		c.Catalog.Read(r)
	case TrimFeed:
		c.Trimming = new(Trimming)
		c.Trimming.read(r)
	}
	if format > Format1 {
		if c.Step.hasPin() {
			c.Pin = new(PinChange)
			c.Pin.read(r)
		}
		c.readTry(r)
	}
	if c.Step < Write || c.Step > Clear || c.Step.hasPin() && c.Pin == nil || c.Step == Settle && c.Try.IsZero() {
		r.Fail()
	}
}

// Size is about the length of the command's encoding, and seldom less.
func (c *Command) Size() int {
	size := 48
	for i := range c.Ops {
		size += c.Ops[i].Size() + 10
	}
	return size
}

func writeNests(w *codec.Writer, nests []ident.Nest) {
	codec.WriteList(w, nests, func(n *ident.Nest, w *codec.Writer) { w.Uint(uint64(*n)) })
}

func readNests(r *codec.Reader) []ident.Nest {
	return codec.ReadList(r, func(n *ident.Nest, r *codec.Reader) { *n = ident.Nest(r.Uint()) })
}

// A CommandResult is what applying a Command came to.
type CommandResult struct {
	// Results has one for each op. Those of a Write last only as long as the Effects.
	Results []cell.Result
	Refused bool   // A Prepare, a Commit or an AddPin was not carried out; Results say why.
	Version uint64 // Of a Commit that has changed something, here or in other nests.
}

// A Change is a record that an entry replaced.
type Change struct {
	Key     string
	Record  Record
	WasHere bool // A cell or a tombstone lived here before.
}

// Effects is all that one entry did, for the keeper to act on.
type Effects struct {
	CommandResults []CommandResult // One for each command.
	Changes        []Change
	Locked         []string
	Unlocked       []string
	// UnlockedSpans may have keys that are still locked.
	UnlockedSpans Spans
	// HomeChanged has the keys whose records a handover has brought or taken, and the guests that
	// a Clear has removed. They are not Changes.
	HomeChanged []string
	// Edits has those of the Changes that are not moves.
	Edits []cell.Edit
	// AtomicKeys has the keys that a Commit changed along with others. Nobody may
	// see some of those changes without the rest.
	AtomicKeys []string
	// Checksums has the ids of the entry's Checksum commands.
	Checksums []uint64
	// NoEarlierLease says that before this entry no other keeper could hold a lease.
	NoEarlierLease bool

	results []cell.Result // Of all the Writes.
}

// maxScratch is the most results for which memory is kept between entries.
const maxScratch = 256

func (e *Effects) reset() {
	clear(e.CommandResults)
	clear(e.Changes)
	clear(e.Edits)
	*e = Effects{CommandResults: e.CommandResults[:0], Changes: e.Changes[:0], Edits: e.Edits[:0], results: e.results[:0]}
	if cap(e.results) > maxScratch {
		*e = Effects{}
	}
}
