package msg

import (
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec/codectest"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/lease"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/placement"
)

var (
	ops     = []cell.Op{{Action: cell.Put, Key: "k", Cell: cell.Cell{Value: []byte("v")}}}
	epoch   = lease.Epoch{Term: 1, Serial: 2}
	attempt = state.TxnID{Anchor: 1, Term: 2, Number: 3}
	demand  = placement.Demand{Moves: 0.5, Nodes: []placement.Counter{{Node: 7, Reads: 1, Writes: 2}}}
)

func FuzzRequest(f *testing.F) {
	wants := []Want{{Key: "k", Bid: placement.Bid{Accept: true, Margin: 1.5}, Have: 4}}
	query := cell.Query{Range: cell.Range{Start: "a", End: "b"}, Limit: 3}
	codectest.Fuzz(f, (*Request).Write, (*Request).Read,
		Request{Verb: Read, Nest: 3, Wants: wants, Purpose: ForRegrant, Quorum: true, Budget: 100},
		Request{Verb: Describe, Wants: wants},
		Request{
			Verb: Propose, Command: state.Command{Step: state.Commit, Ops: ops, Txn: attempt, Others: []ident.Nest{2}},
			Writer: 1 << 63, NearestMember: 5, Yielded: []lease.Notice{{Kind: lease.Return, Epoch: epoch, Number: 3, Key: "k"}},
		},
		Request{Verb: Transact, Parts: []Part{{Nest: 1, Ops: ops}, {Nest: 2, Ops: ops}}},
		Request{Verb: Scan, Query: query, Budget: 9},
		Request{Verb: Subscribe, Subscription: &SubscriptionUpdate{ID: 8, New: true, Add: []cell.Range{query.Range}, Start: true, From: Present}},
		Request{Verb: Renew},
		Request{Verb: Inquire, Command: state.Command{Txn: attempt}},
		Request{Verb: Offer, Ant: &Ant{From: 2, Homeward: true, Cells: []MovingCell{{Key: "k", Gain: 2, Demand: demand}}}})
}

func FuzzReply(f *testing.F) {
	codectest.Fuzz(f, (*Reply).Write, (*Reply).Read,
		Reply{Results: []cell.Result{{Cell: ops[0].Cell, Grant: 3}}, Extension: lease.Extension{Epoch: epoch, For: 1e9}},
		Reply{Outcome: Errored, Err: fault.ErrNoSpace},
		Reply{TxnStatus: Aborted, Redundancy: Redundancy{Voters: 3, PastZone: 2, PastRegion: 1}},
		Reply{Page: &cell.Page{Items: []cell.Item{{Key: "k"}}, Next: "l"}},
		Reply{Description: &Description{Holders: []ident.Node{1, 2}, Demand: demand, Preview: cell.Cell{Value: []byte("v"), Version: 2, Expires: 3}, Size: 4}})
}

func FuzzSignal(f *testing.F) {
	codectest.Fuzz(f, (*Signal).Write, (*Signal).Read, Signal{Kind: Unsubscribe}, Signal{Nest: 1, ID: 2, Position: 3, Edits: []cell.Edit{{Key: "k", Before: 4, After: 5}}})
}

func TestReplyOfTheWrongShapeDoesNotFit(t *testing.T) {
	for _, q := range []Request{
		{Verb: Read, Wants: []Want{{Key: "k"}}},
		{Verb: Propose, Command: state.Command{Ops: ops}},
		{Verb: Transact, Parts: []Part{{Ops: ops}}},
		{Verb: Scan},
	} {
		right := Reply{Results: make([]cell.Result, 1), Page: new(cell.Page), Home: new(state.Home)}
		if new(Reply).Fits(&q) || !right.Fits(&q) || !(&Reply{Outcome: Busy}).Fits(&q) {
			t.Errorf("verb %d takes the wrong replies", q.Verb)
		}
	}
}
