package nest

import (
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/lease"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
	"github.com/pogokv/pogokv/placement"
)

// An inbox has what a keeper has sent so far.
type inbox[T any] struct {
	t  testing.TB
	ch chan T
}

func newInbox[T any](t testing.TB) inbox[T] { return inbox[T]{t, make(chan T, 64)} }

func (in inbox[T]) next() (v T) {
	in.t.Helper()
	select {
	case v = <-in.ch:
	case <-time.After(patience):
		in.t.Fatalf("no %T came", v)
	}
	return v
}

func (in inbox[T]) wantEmpty(when string) {
	in.t.Helper()
	if len(in.ch) > 0 {
		in.t.Fatalf("%+v came %s", <-in.ch, when)
	}
}

type answer struct{ inbox[msg.Reply] }

func (a answer) want(verdict msg.Outcome) msg.Reply {
	a.t.Helper()
	reply := a.next()
	if reply.Outcome != verdict {
		a.t.Fatalf("got %+v, want verdict %d", reply, verdict)
	}
	return reply
}

func (a answer) result() cell.Result {
	a.t.Helper()
	return a.want(msg.Served).Results[0]
}

// A peer is another node, which says only what the test makes it say.
type peer struct {
	to       *member
	notices  inbox[lease.Notice]
	signals  inbox[msg.Signal]
	onSignal func() // Replaces signals.
}

func (m *member) peer() *peer {
	return &peer{to: m, notices: newInbox[lease.Notice](m.t), signals: newInbox[msg.Signal](m.t)}
}

func (p *peer) Node() ident.Node      { return 99 }
func (p *peer) Congested() bool       { return false }
func (p *peer) Notify(n lease.Notice) { p.notices.ch <- n }

func (p *peer) Signal(s msg.Signal) {
	if p.onSignal != nil {
		p.onSignal()
	} else {
		p.signals.ch <- s
	}
}

func (p *peer) ask(q msg.Request) answer {
	a := answer{newInbox[msg.Reply](p.to.t)}
	p.to.nest().Serve(p, &q, func(reply msg.Reply) { a.ch <- reply })
	return a
}

// subscribe asks for the edits of all keys after a position.
func (p *peer) subscribe(from msg.Position) msg.Reply {
	p.to.t.Helper()
	u := &msg.SubscriptionUpdate{ID: 1, New: true, Add: []cell.Range{{}}, Start: true, From: from}
	return p.ask(msg.Request{Verb: msg.Subscribe, Subscription: u}).want(msg.Served)
}

func (p *peer) propose(step state.Step, a state.TxnID, ops ...cell.Op) answer {
	return p.ask(msg.Request{Verb: msg.Propose, Command: state.Command{Step: step, Txn: a, Ops: ops}})
}

func (p *peer) write(ops ...cell.Op) answer { return p.propose(state.Write, state.TxnID{}, ops...) }

func reading(key string, bid bool) msg.Request {
	return msg.Request{Verb: msg.Read, Wants: []msg.Want{{Key: key, Bid: placement.Bid{Accept: bid}}}, Budget: 1 << 20}
}

func (p *peer) read(key string) answer { return p.ask(reading(key, false)) }

func (p *peer) wantValue(key, value string) {
	p.to.t.Helper()
	if res := p.read(key).result(); string(res.Value) != value {
		p.to.t.Fatalf("%s is %+v, want %q", key, res, value)
	}
}

// take reads key until it is granted a copy, and returns the notice that gives it back.
func (p *peer) take(key string) lease.Notice {
	p.to.t.Helper()
	var reply msg.Reply
	eventually(p.to.t, "a copy is granted", func() bool {
		reply = p.ask(reading(key, true)).want(msg.Served)
		return reply.Results[0].Grant != 0
	})
	return lease.Notice{Kind: lease.Return, Epoch: reply.Extension.Epoch, Number: reply.Results[0].Grant, Key: key}
}

func (p *peer) wantNotice(kind lease.Kind) lease.Notice {
	p.to.t.Helper()
	n := p.notices.next()
	if n.Kind != kind {
		p.to.t.Fatalf("got %+v, want a notice of kind %d", n, kind)
	}
	return n
}

// obey waits for a notice of one kind, and answers it with another.
func (p *peer) obey(kind, with lease.Kind) {
	p.to.t.Helper()
	n := p.wantNotice(kind)
	n.Kind = with
	p.to.nest().Notify(p, n)
}

// barrier returns when all that the keeper was free to propose has been applied.
func (p *peer) barrier() {
	p.to.t.Helper()
	p.write(put("barrier", "")).result()
}

// holding writes a cell at "k", and returns its writer and a holder of it.
func holding(m *member) (writer, holder *peer) {
	writer, holder = m.peer(), m.peer()
	writer.write(put("k", "old")).result()
	holder.take("k")
	return writer, holder
}

func put(key, value string) cell.Op {
	return cell.Op{Action: cell.Put, Key: key, Cell: cell.Cell{Value: []byte(value)}}
}

// foreign names an attempt that is anchored in another nest.
func foreign(number uint64) state.TxnID { return state.TxnID{Anchor: 1, Term: 1, Number: number} }
