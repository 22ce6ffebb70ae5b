package front

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/once"
	"github.com/pogokv/pogokv/wire"
)

// A scripted node has one nest, and gives each first try of a write the same result.
type scripted struct {
	Node
	keeps        bool
	first, later cell.Result
	asked        func() // Called for each call, on the connection's reader.
}

func (s scripted) CutOff() bool { return false }

func (s scripted) Numbering() *once.Numbering { return new(once.Numbering) }

func (s scripted) Openings() uint64 { return 0 }

func (s scripted) Seen() uint64 { return 0 }

func (s scripted) SeenIsInRange(uint64) bool { return true }

func (s scripted) CheckSeen(context.Context, uint64) error { return nil }

func (s scripted) Settle(context.Context, once.Call, int) ([]cell.Result, error) {
	return []cell.Result{version(3)}, nil
}

func (s scripted) Keeps() ident.Share {
	if !s.keeps {
		return nil
	}
	return ident.Share{ident.AllHashes()}
}

func (s scripted) StartWrite(_ once.Call, _ []cell.Op, results []cell.Result, _ time.Duration, notify func(PendingWrite)) {
	s.asked()
	results[0] = s.first
	notify(scriptedWrite{&results[0], s.later})
}

type scriptedWrite struct {
	result *cell.Result
	later  cell.Result
}

func (w scriptedWrite) Done() bool { return w.result.Status.EndsOp() }

func (w scriptedWrite) InDoubt() bool { return w.result.Status == cell.InDoubt }

func (w scriptedWrite) Finish(context.Context) {
	if !w.Done() {
		*w.result = w.later
	}
}

func (s scripted) Peek(string) *cell.Cell {
	s.asked()
	return &s.first.Cell
}

// listen runs s until the test ends, and returns its address.
func listen(t *testing.T, s *Server) string {
	conn, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	hello := func() wire.Hello { return wire.Hello{Role: wire.RoleMember} }
	serving.Go(func() {
		defer s.Close()
		_ = wire.Serve(t.Context(), conn, wire.Options{Hello: hello, Handler: s}, nil)
	})
	return conn.Addr().String()
}

// dialScripted returns once the client knows the direct route to the keeper, which the
// test must then use. Its main node gives version 1.
func dialScripted(t *testing.T, keeper scripted, hangs bool) *Client {
	var used atomic.Bool
	t.Cleanup(func() {
		if !used.Load() {
			t.Error("the keeper was not asked")
		}
	})
	main := scripted{first: version(1), asked: func() {}}
	keeper.keeps, keeper.asked = true, func() {
		if used.Store(true); hangs {
			<-t.Context().Done()
		}
	}
	var addrs []string
	for _, node := range []scripted{main, keeper} {
		addrs = append(addrs, listen(t, NewServer(node, budget.NewPools(0), nil)))
	}
	c, err := Dial(t.Context(), t.Context(), addrs, true, wire.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if conn, _ := c.direct.find(&request{verb: verbRead, keys: []string{"k"}}); conn != nil {
			conn.release()
			return c
		}
	}
	t.Fatal("no direct route was found")
	return nil
}

func version(v uint64) cell.Result { return cell.Result{Cell: cell.Cell{Version: v}} }

func TestWriteThatADirectRouteDidNotApplyGoesToTheMainNode(t *testing.T) {
	c := dialScripted(t, scripted{first: cell.Result{Status: cell.Retryable}, later: version(2)}, false)
	if res := c.Write(t.Context(), []cell.Op{op(cell.Put, "k")})[0]; res.Version != 1 {
		t.Errorf("got %+v", res)
	}
}

// The keeper's beats go on, so its connection never breaks.
func TestReadLeavesADirectRouteThatFallsSilent(t *testing.T) {
	c := dialScripted(t, scripted{}, true)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	if cells, err := c.Read(ctx, []string{"k"}, false); err != nil || cells[0].Version != 1 {
		t.Errorf("got %v, %v", cells, err)
	}
}

func TestWriteThatADirectRouteLeftInDoubtIsSettledAndNotSentAgain(t *testing.T) {
	inDoubt := cell.Result{Status: cell.InDoubt, Err: fault.Unknown(fault.ErrUnavailable)}
	c := dialScripted(t, scripted{first: inDoubt}, false)
	if res := c.Write(t.Context(), []cell.Op{op(cell.Put, "k")})[0]; res.Version != 3 {
		t.Errorf("got %+v", res)
	}
}

// Otherwise the node would linger for a client that has no call under route.
func TestPollThatComesAfterDrainIsSentAway(t *testing.T) {
	s := NewServer(scripted{keeps: true}, budget.NewPools(0), nil)
	s.Drain()
	var route directConn
	route.init(t.Context(), []string{listen(t, s)}, wire.Options{Hello: func() wire.Hello { return wire.Hello{Role: wire.RoleWriter} }})
	t.Cleanup(route.close)
	conn, err := route.acquire(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.release()
	if _, err := conn.Call(t.Context(), kindKeeps, nil); err != nil || !conn.draining.Load() {
		t.Errorf("got %v, and the connection is draining: %v", err, conn.draining.Load())
	}
}
