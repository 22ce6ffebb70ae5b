package msg

import (
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/lease"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/placement"
)

// An Outcome says how a request as a whole ended.
type Outcome byte

// The outcomes. All but Served and InDoubt prove that nothing was applied.
const (
	Served    Outcome = iota
	NotKeeper         // The node does not keep the nest, or does not serve it yet.
	Busy              // The keeper has no room for the request now.
	Refused           // A prepare or commit did nothing; Results say why.
	Errored           // For the reason in Err, which another try will not change.
	Late              // The keeper has too much to do to finish within the request's Timeout.
	InDoubt           // It was proposed, and may yet be applied.
)

// A TxnStatus is an anchor's answer to whether a transaction has committed.
type TxnStatus byte

// The statuses of a transaction.
const (
	Undecided TxnStatus = iota
	Committed
	Aborted
)

// A Redundancy says on how many voters a nest stores its cells, and how many of those, up to
// a majority, would outlast the worst loss of a zone and of a region.
type Redundancy struct{ Voters, PastZone, PastRegion int }

// PreviewBytes is how much of a value a Description has.
const PreviewBytes = 256

// A Description explains where a cell is, and what it holds.
type Description struct {
	Preview cell.Cell // The cell, with its value cut to PreviewBytes.
	Size    uint64    // Of the whole value.
	Holders []ident.Node
	Demand  placement.Demand
	AtHome  bool
}

func (d *Description) writePreview(w *codec.Writer) {
	w.Bytes(d.Preview.Value)
	w.Uint(d.Preview.Version)
	w.Int(d.Preview.Expires)
	w.Uint(d.Size)
}

// A Reply answers a Request.
type Reply struct {
	Outcome   Outcome
	Err       error
	Results   []cell.Result   // One for each want or op, in order.
	Extension lease.Extension // If a copy is granted or a lease renewed.

	TxnStatus   TxnStatus
	Version     uint64     // Of a transaction that has committed.
	Redundancy  Redundancy // Set by a nest that has prepared a move.
	Page        *cell.Page
	Description *Description
	Changes     *change.Page
	// Home says, with a Page, of which keys the nest was home.
	Home *state.Home
	// Counter and Openings are the nest's, as it answers. If the caller's count of openings
	// is lower, its list of nests is stale.
	Counter, Openings uint64
	Catalog           uint64 // The generation of the nest's catalog of feeds.
	// Take is the new home's part in the batch of a handover that the old home has prepared.
	Take *state.Command
	// Held answers the steps of a Snapshot that hold or pin.
	Held   *Held
	Survey *state.Survey
}

// Write appends the reply.
func (p *Reply) Write(w *codec.Writer) {
	w.Byte(byte(p.Outcome))
	fault.Write(w, p.Err)
	codec.WriteList(w, p.Results, (*cell.Result).Write)
	p.Extension.Epoch.Write(w)
	w.Int(int64(p.Extension.For))
	w.Byte(byte(p.TxnStatus))
	w.Uint(p.Version)
	w.Uint(p.Counter)
	w.Uint(p.Catalog)
	if w.Bool(p.Changes != nil); p.Changes != nil {
		p.Changes.Write(w)
	}
	w.Byte(byte(p.Redundancy.Voters))
	w.Byte(byte(p.Redundancy.PastZone))
	w.Byte(byte(p.Redundancy.PastRegion))
	if w.Bool(p.Page != nil); p.Page != nil {
		p.Page.Write(w)
	}
	if w.Bool(p.Description != nil); p.Description != nil {
		codec.WriteList(w, p.Description.Holders, func(n *ident.Node, w *codec.Writer) { w.Uint(uint64(*n)) })
		writeDemand(w, &p.Description.Demand)
		p.Description.writePreview(w)
		w.Bool(p.Description.AtHome)
	}
	if w.Bool(p.Home != nil); p.Home != nil {
		p.Home.Write(w)
	}
	w.Uint(p.Openings)
	if w.Bool(p.Take != nil); p.Take != nil {
		p.Take.Write(w)
	}
	if w.Bool(p.Held != nil); p.Held != nil {
		p.Held.write(w)
	}
	if w.Bool(p.Survey != nil); p.Survey != nil {
		p.Survey.Write(w)
	}
}

// Read reads a reply. Its values share the reader's memory.
func (p *Reply) Read(r *codec.Reader) {
	*p = Reply{Outcome: Outcome(r.Byte()), Err: fault.Read(r), Results: codec.ReadList(r, (*cell.Result).Read)}
	p.Extension.Epoch.Read(r)
	p.Extension.For = time.Duration(r.Int())
	p.TxnStatus, p.Version, p.Counter = TxnStatus(r.Byte()), r.Uint(), r.Uint()
	if p.Catalog = r.Uint(); r.Bool() {
		p.Changes = new(change.Page)
		p.Changes.Read(r)
	}
	p.Redundancy = Redundancy{Voters: int(r.Byte()), PastZone: int(r.Byte()), PastRegion: int(r.Byte())}
	if r.Bool() {
		p.Page = new(cell.Page)
		p.Page.Read(r)
	}
	if r.Bool() {
		p.Description = &Description{
			Holders: codec.ReadList(r, func(n *ident.Node, r *codec.Reader) { *n = ident.Node(r.Uint()) }),
			Demand:  readDemand(r),
			Preview: cell.Cell{Value: r.Bytes(), Version: r.Uint(), Expires: r.Int()},
			Size:    r.Uint(),
			AtHome:  r.Bool(),
		}
	}
	if r.Bool() {
		p.Home = new(state.Home)
		p.Home.Read(r)
	}
	if p.Openings = r.Uint(); r.Bool() {
		p.Take = new(state.Command)
		p.Take.Read(r)
	}
	if r.Bool() {
		p.Held = new(Held)
		p.Held.read(r)
	}
	if r.Bool() {
		p.Survey = new(state.Survey)
		p.Survey.Read(r)
	}
	if p.Outcome > InDoubt || p.TxnStatus > Aborted || p.Outcome == Errored && p.Err == nil {
		r.Fail()
	}
}

// Fits reports whether the reply has the shape that q calls for.
func (p *Reply) Fits(q *Request) bool {
	if p.Outcome != Served && p.Outcome != Refused {
		return true
	}
	switch q.Verb {
	case Read, Describe:
		return len(p.Results) == len(q.Wants)
	case Reserve, AwaitLock, RenewLock:
		return p.Outcome == Refused || len(p.Results) == len(q.Wants)
	case Propose:
		if q.Command.Step == state.Settle {
			return len(p.Results) == q.Command.Places
		}
		gives := q.Command.Batch != nil && q.Command.Step == state.Prepare
		return len(p.Results) == len(q.Command.Ops) && gives == (p.Take != nil)
	case Transact:
		ops := 0
		for _, part := range q.Parts {
			ops += len(part.Ops)
		}
		if q.Ranges != nil {
			ops++
		}
		return len(p.Results) == ops
	case Changes:
		return p.Changes != nil
	case Survey:
		return p.Survey != nil
	case Scan:
		return p.Page != nil && p.Home != nil
	case Snapshot:
		step := q.Reader.Step
		return (p.Page != nil) == q.Reader.hasPage() && (p.Held != nil) == (step == Hold || step == HoldInTurn || step == Pin)
	default:
		return true
	}
}
