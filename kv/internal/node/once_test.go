package node

import (
	"net"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/once"
	"github.com/pogokv/pogokv/kv/internal/cluster"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

func addOne(key string) cell.Op { return cell.Op{Action: cell.Add, Key: key, Delta: 1} }

// clientCall returns a call as a thin client would number it.
func clientCall() once.Call {
	var ticket once.Ticket
	new(once.Numbering).Begin(&ticket, time.Now().UnixNano())
	return ticket.Call
}

func TestNodeThatThawsCanApplyASettledCallInNoNest(t *testing.T) {
	t.Parallel()
	r, call := newMember(t, nil), clientCall()
	results, err := r.Settle(r.ctx, call, 1)
	if must(t, err); results[0].Status != cell.StaleCall {
		t.Fatalf("a call that was never sent is settled as %+v", results)
	}
	for nest := range ident.Nest(nestCount) {
		key := keyIn(nest, "k")
		if res := r.WriteCall(r.ctx, call, []cell.Op{addOne(key)})[0]; res.Status != cell.StaleCall {
			t.Errorf("nest %d gave %+v", nest, res)
		}
		r.wantValue(key, "")
	}
	if _, err := r.CommitCall(r.ctx, call, transfer(), 0); err == nil {
		t.Error("the transaction committed")
	}
	r.wantValue(first, "")
	r.wantValue(second, "")
}

func TestSettleFindsOpsInWhicheverNestAppliedThem(t *testing.T) {
	t.Parallel()
	r, call := newMember(t, nil), clientCall()
	r.write(put(first, "4"))
	r.move(first, 1)
	r.Hints.Learn(first, 0)
	r.WriteCall(r.ctx, call, []cell.Op{addOne(second), addOne(first), addOne(first)})
	results, err := r.Settle(r.ctx, call, 4)
	if must(t, err); results[0].Number != 1 || results[1].Number != 5 || results[2].Number != 6 || results[3].Status != cell.StaleCall {
		t.Errorf("got %+v", results)
	}
}

// The keeper proposes the first try again when the lock goes, which is after its fence.
func TestWriteThatWaitsForALockWhenItIsSettledIsAppliedOnce(t *testing.T) {
	t.Parallel()
	r, free := newMember(t, nil), keyIn(0, "free")
	txn, _ := r.prepare(2, 0, put(first, "0"))
	settled := make(chan struct{}, 1)
	r.intercept(func(local localFunc, q *msg.Request, reply func(msg.Reply)) {
		switch c := q.Command; {
		case c.Step == state.Write && c.Try.Round == 1:
			lost := *q
			lost.Command.Ops = append([]cell.Op(nil), c.Ops...)
			local(&lost, func(msg.Reply) {})
			reply(msg.Reply{Outcome: msg.InDoubt})
		case c.Step == state.Settle:
			local(q, func(p msg.Reply) { reply(p); settled <- struct{}{} })
		default:
			local(q, reply)
		}
	})
	written := make(chan []cell.Result)
	go func() { written <- r.Write(r.ctx, []cell.Op{addOne(free), addOne(first), addOne(first)}) }()
	<-settled
	r.step(0, state.Command{Step: state.Abort, Txn: txn})
	if results := <-written; results[0].Number != 1 || results[1].Number != 1 || results[2].Number != 2 {
		t.Errorf("got %+v", results)
	}
	r.wantValue(free, "1")
	r.wantValue(first, "2")
}

// The client has had its call fenced in the one nest that it knew.
func TestNodeThatThawsSendsASettledCallToNoNestThatOpenedSince(t *testing.T) {
	t.Parallel()
	listen := func() net.Listener {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		return l
	}
	r, call := start(t, cluster.Options{Dir: t.TempDir(), Nests: 1, Lease: 400 * time.Millisecond, Listener: listen()}), clientCall()
	r.write(put("k", "0"))
	client := r.dial()
	_, err := r.Settle(r.ctx, call, 1)
	must(t, err)

	start(t, cluster.Options{Dir: t.TempDir(), Listener: listen(), Join: r.addrs()})
	_, err = r.Cluster.AwaitOpenings(r.ctx, 1)
	must(t, err)
	// Only nest 1 could get past the fence, so it is enough that nothing is sent there.
	r.Hints.Learn("k", 1)
	if res := r.WriteCall(r.ctx, call, []cell.Op{addOne("k")})[0]; res.Status != cell.StaleCall || r.Hints.Nest("k") != 1 {
		t.Errorf("the write gave %+v, and the hint is nest %d", res, r.Hints.Nest("k"))
	}
	if _, err := r.CommitCall(r.ctx, call, []cell.Op{put("k", "9")}, 0); err == nil || r.Hints.Nest("k") != 1 {
		t.Errorf("the commit gave %v, and the hint is nest %d", err, r.Hints.Nest("k"))
	}
	if res := writeOne(r.ctx, client, addOne("k")); res.Err != nil || res.Number != 1 {
		t.Errorf("a client that has yet to hear of the nest got %+v", res)
	}
}
