package msg

import (
	"math"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/lease"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/placement"
)

// MaxTimeout keeps a deadline from overflowing.
const MaxTimeout = 365 * 24 * time.Hour

// A Verb says what a Request asks of a nest's keeper.
type Verb byte

// The verbs, with the fields that each uses.
const (
	Read         Verb = iota + 1 // Wants, Purpose, Quorum, Budget.
	Propose                      // Command, NearestMember, Yielded, Timeout, Turn.
	Transact                     // Parts, Ranges, Command.Try, NearestMember, Timeout, Turn: coordinate these, as the anchor.
	Scan                         // Query, Budget.
	Renew                        // Extend the sender's lease.
	Inquire                      // Command.Txn: what became of it?
	Subscribe                    // Subscription.
	Offer                        // Ant: move these cells to your node, if placement agrees.
	Describe                     // Wants[0].Key: who holds it, and why is it here?
	Probe                        // Only report the nest's counter.
	Reserve                      // As Read, with Turn: wait for the keys and reserve them. Refused means ask again.
	Release                      // Turn.ID: the caller has no more use for its turn.
	Snapshot                     // Reader, Query, Budget, Quorum.
	AwaitLock                    // As Read of one key, with Turn; see front.Locker. Refused means ask again.
	RenewLock                    // As Read of one key, whose Have is the token.
	Changes                      // Changes: a feed's next events.
	Survey                       // Command.Txn, Survey, Quorum: take its next step.
	AwaitCleared                 // Query.Range: answer once no deletion of a range has a lock there.
)

// A Purpose says why keys are read, and so how the read counts for placement.
type Purpose byte

// The purposes.
const (
	ForUser        Purpose = iota // Counted; may be granted a copy.
	ForInternalUse                // A scan, a watch or a validation: neither counted nor granted.
	ForRegrant                    // Asks again for the copies of an ended epoch: granted, not counted.
)

// AnyVersion, as a Want's Have, asks for no value.
const AnyVersion = math.MaxUint64

// A Want is one key to read.
type Want struct {
	Key  string
	Bid  placement.Bid
	Have uint64 // The version whose value need not be sent.
}

// A Part is one nest's share of a transaction.
type Part struct {
	Nest ident.Nest
	Ops  []cell.Op
}

// An Ant is a group of cells that is offered to another keeper.
type Ant struct {
	From     ident.Nest
	Homeward bool // The cells go home, which cannot refuse them.
	Cells    []MovingCell
}

// A MovingCell is a cell in an Ant, with the counters that travel with it.
type MovingCell struct {
	Key    string
	Gain   float32
	Demand placement.Demand
}

// A Request goes to the keeper of Nest.
type Request struct {
	Verb Verb
	Nest ident.Nest

	Wants   []Want
	Purpose Purpose
	Quorum  bool
	Budget  int // Values past this many bytes are withheld.

	Command state.Command
	Parts   []Part
	// Ranges is set if the transaction checks or deletes ranges of keys. Parts then has one part
	// for each open nest, in order, and the anchor's is the first; otherwise it is the last. The
	// reply then has one extra result, which is for the transaction as a whole.
	Ranges *cell.Ranges
	Survey *state.Survey
	// Writer is the node whose demand a write is, and NearestMember the member nearest to
	// it. Both are zero for a write that no user asked for.
	Writer, NearestMember ident.Node
	// Yielded names the copies that the writer has dropped.
	Yielded []lease.Notice
	// Timeout is how long a write is of use to its caller. Zero means without end.
	Timeout time.Duration
	// Turn is the reservation to make or release, or the one under which a transaction commits.
	Turn cell.Turn

	Query        cell.Query
	Changes      change.Query
	Subscription *SubscriptionUpdate
	Ant          *Ant
	Reader       Reader

	// ResultScratch is not sent. The keeper may put a single result there, which therefore lasts
	// only until the request is used again.
	ResultScratch [1]cell.Result
}

// UserKeys counts the keys that the request reads or writes for a user.
func (q *Request) UserKeys() int {
	n := len(q.Command.Ops)
	if q.Purpose == ForUser {
		n += len(q.Wants)
	}
	for _, p := range q.Parts {
		n += len(p.Ops)
	}
	return n
}

// Write appends the request.
func (q *Request) Write(w *codec.Writer) {
	w.Byte(byte(q.Verb))
	w.Uint(uint64(q.Nest))
	q.Turn.Write(w)
	switch q.Verb {
	case Read, Describe, Reserve, AwaitLock, RenewLock:
		codec.WriteList(w, q.Wants, (*Want).write)
		w.Byte(byte(q.Purpose))
		w.Bool(q.Quorum)
		w.Len(q.Budget)
	case Propose, Transact:
		if q.Verb == Propose {
			q.Command.Write(w)
		} else {
			q.writeTransaction(w)
		}
		w.Uint(uint64(q.Writer))
		w.Uint(uint64(q.NearestMember))
		w.Uint(uint64(q.Timeout))
		codec.WriteList(w, q.Yielded, (*lease.Notice).Write)
	case Subscribe:
		q.Subscription.write(w)
	case Scan:
		q.Query.Write(w)
		w.Len(q.Budget)
	case Snapshot:
		q.Reader.write(w)
		q.Query.Write(w)
		w.Len(q.Budget)
		w.Bool(q.Quorum)
	case Changes:
		q.Changes.Write(w)
	case Inquire:
		q.Command.Txn.Write(w)
	case Survey:
		q.Command.Txn.Write(w)
		q.Survey.Write(w)
		w.Bool(q.Quorum)
	case AwaitCleared:
		q.Query.Range.Write(w)
	case Offer:
		w.Uint(uint64(q.Ant.From))
		w.Bool(q.Ant.Homeward)
		codec.WriteList(w, q.Ant.Cells, (*MovingCell).write)
	}
}

// Read reads a request. Its values share the reader's memory.
func (q *Request) Read(r *codec.Reader) {
	*q = Request{Verb: Verb(r.Byte()), Nest: ident.Nest(r.Uint())}
	q.Turn.Read(r)
	switch q.Verb {
	case Read, Describe, Reserve, AwaitLock, RenewLock:
		q.Wants = codec.ReadList(r, (*Want).read)
		q.Purpose, q.Quorum, q.Budget = Purpose(r.Byte()), r.Bool(), readBudget(r)
		if len(q.Wants) == 0 || len(q.Wants) > cell.MaxTxnKeys || len(q.Wants) > cell.MaxPage && q.Verb != Reserve ||
			len(q.Wants) > 1 && (q.Verb == AwaitLock || q.Verb == RenewLock) {
			r.Fail()
		}
	case Propose, Transact:
		if q.Verb == Propose {
			q.Command.Read(r)
		} else {
			q.readTransaction(r)
		}
		q.Writer, q.NearestMember = ident.Node(r.Uint()), ident.Node(r.Uint())
		q.Timeout = time.Duration(min(r.Uint(), uint64(MaxTimeout)))
		q.Yielded = codec.ReadList(r, (*lease.Notice).Read)
	case Subscribe:
		q.Subscription = new(SubscriptionUpdate)
		q.Subscription.read(r)
	case Scan:
		q.Query.Read(r)
		q.Budget = readBudget(r)
	case Snapshot:
		q.Reader.read(r)
		q.Query.Read(r)
		q.Budget, q.Quorum = readBudget(r), r.Bool()
	case Changes:
		q.Changes.Read(r)
	case Inquire:
		q.Command.Txn.Read(r)
	case Survey:
		q.Survey = new(state.Survey)
		q.Command.Txn.Read(r)
		q.Survey.Read(r)
		q.Quorum = r.Bool()
	case AwaitCleared:
		q.Query.Range.Read(r)
	case Offer:
		q.Ant = &Ant{From: ident.Nest(r.Uint()), Homeward: r.Bool()}
		q.Ant.Cells = codec.ReadList(r, (*MovingCell).read)
	case Renew, Probe, Release:
	default:
		r.Fail()
	}
}

func (q *Request) writeTransaction(w *codec.Writer) {
	codec.WriteList(w, q.Parts, (*Part).write)
	q.Command.Try.Write(w)
	if w.Bool(q.Ranges != nil); q.Ranges != nil {
		q.Ranges.Write(w)
	}
}

func (q *Request) readTransaction(r *codec.Reader) {
	q.Parts = codec.ReadList(r, (*Part).read)
	if q.Command.Try.Read(r); r.Bool() {
		q.Ranges = new(cell.Ranges)
		q.Ranges.Read(r)
	}
	if len(q.Parts) == 0 || q.Ranges == nil && slices.ContainsFunc(q.Parts, func(p Part) bool { return len(p.Ops) == 0 }) {
		r.Fail()
	}
}

func readBudget(r *codec.Reader) int { return int(min(r.Uint(), cell.MaxValue)) }

func (x *Want) write(w *codec.Writer) {
	w.Text(x.Key)
	w.Bool(x.Bid.Accept)
	writeFloat(w, x.Bid.Margin)
	w.Uint(x.Have)
}

func (x *Want) read(r *codec.Reader) {
	*x = Want{Key: r.Text(), Bid: placement.Bid{Accept: r.Bool(), Margin: readFloat(r)}, Have: r.Uint()}
}

func (p *Part) write(w *codec.Writer) {
	w.Uint(uint64(p.Nest))
	codec.WriteList(w, p.Ops, (*cell.Op).Write)
}

func (p *Part) read(r *codec.Reader) {
	*p = Part{Nest: ident.Nest(r.Uint()), Ops: codec.ReadList(r, (*cell.Op).Read)}
}

func (p *MovingCell) write(w *codec.Writer) {
	w.Text(p.Key)
	writeFloat(w, p.Gain)
	writeDemand(w, &p.Demand)
}

func (p *MovingCell) read(r *codec.Reader) {
	*p = MovingCell{Key: r.Text(), Gain: readFloat(r), Demand: readDemand(r)}
}

func writeDemand(w *codec.Writer, d *placement.Demand) {
	writeFloat(w, d.Moves)
	codec.WriteList(w, d.Nodes, func(c *placement.Counter, w *codec.Writer) {
		w.Uint(uint64(c.Node))
		writeFloat(w, c.Reads)
		writeFloat(w, c.Writes)
	})
}

func readDemand(r *codec.Reader) placement.Demand {
	return placement.Demand{
		Moves: readFloat(r),
		Nodes: codec.ReadList(r, func(c *placement.Counter, r *codec.Reader) {
			*c = placement.Counter{Node: placement.Node(r.Uint()), Reads: readFloat(r), Writes: readFloat(r)}
		}),
	}
}
