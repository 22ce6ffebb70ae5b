package front

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/wire"
)

// A scripted node has one nest, and gives each first try of a write the same result.
type scripted struct {
	Node
	keeps        bool
	first, later cell.Result
	asked        func() // Called for each call, on the connection's reader.
}

func (s scripted) Keeps() []bool                                  { return []bool{s.keeps} }
func (s scripted) TryWrite(_ *cell.Op, done func(cell.Result))    { s.asked(); done(s.first) }
func (s scripted) Write(context.Context, []cell.Op) []cell.Result { return []cell.Result{s.later} }

func (s scripted) Peek(string) *cell.Cell {
	s.asked()
	return &s.first.Cell
}

// listen runs s until the test ends, and returns its address.
func listen(t *testing.T, s *Server) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	hello := func() wire.Hello { return wire.Hello{Role: wire.RoleMember} }
	serving.Go(func() {
		defer s.Close()
		_ = wire.Serve(t.Context(), l, wire.Options{Hello: hello, Handler: s}, nil)
	})
	return l.Addr().String()
}

// dialScripted returns once the client knows the shortcut to the keeper, which the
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
		addrs = append(addrs, listen(t, NewServer(node)))
	}
	c, err := Dial(t.Context(), t.Context(), addrs, true, wire.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if l, _ := c.shortcuts.to(&request{verb: verbRead, keys: []string{"k"}}); l != nil {
			l.release()
			return c
		}
	}
	t.Fatal("no shortcut was found")
	return nil
}

func version(v uint64) cell.Result { return cell.Result{Cell: cell.Cell{Version: v}} }

func TestWriteThatAShortcutDidNotApplyGoesToTheMainNode(t *testing.T) {
	c := dialScripted(t, scripted{first: cell.Result{Status: cell.Again}, later: version(2)}, false)
	if res := c.WriteOne(t.Context(), op(cell.Put, "k")); res.Version != 1 {
		t.Errorf("got %+v", res)
	}
}

// The keeper's beats go on, so its connection never breaks.
func TestReadLeavesAShortcutThatFallsSilent(t *testing.T) {
	c := dialScripted(t, scripted{}, true)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	if cells, err := c.Read(ctx, []string{"k"}, false); err != nil || cells[0].Version != 1 {
		t.Errorf("got %v, %v", cells, err)
	}
}

func TestWriteThatAShortcutLeftInDoubtIsNotSentAgain(t *testing.T) {
	inDoubt := cell.Result{Status: cell.Unknown, Err: fault.Unknown(fault.ErrUnavailable)}
	c := dialScripted(t, scripted{first: inDoubt}, false)
	if res := c.WriteOne(t.Context(), op(cell.Put, "k")); !errors.Is(res.Err, fault.ErrUnknownOutcome) {
		t.Errorf("got %+v", res)
	}
}

// Otherwise the node would linger for a client that has no call under way.
func TestScoutThatComesAfterGoodbyeIsSentAway(t *testing.T) {
	s := NewServer(scripted{keeps: true})
	s.Goodbye()
	var way shortcut
	way.init(t.Context(), []string{listen(t, s)}, wire.Options{Hello: func() wire.Hello { return wire.Hello{Role: wire.RoleWriter} }})
	t.Cleanup(way.close)
	l, err := way.acquire(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer l.release()
	if _, err := l.conn.Call(t.Context(), kindSurvey, nil); err != nil || !l.retired.Load() {
		t.Errorf("got %v, and the link is retired: %v", err, l.retired.Load())
	}
}
