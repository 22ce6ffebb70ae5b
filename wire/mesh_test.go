package wire

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"
)

type meshNode struct {
	*Mesh
	server *testServer
	failed chan error
}

func newMeshNode(t *testing.T, node uint64, addr string, o Options) *meshNode {
	n := &meshNode{failed: make(chan error, 1024)}
	o.Hello, o.Handler = says(Hello{Node: node}), newPeer()
	o.limits = limited(func(l *limits) { l.keepalive, l.silence = 50*time.Millisecond, time.Hour })
	n.Mesh = NewMesh(o, MeshEvents{Failed: func(_ uint64, err error) { n.failed <- err }})
	t.Cleanup(n.Close)
	n.server = listenAt(t, addr, o, n.Adopt)
	return n
}

func (n *meshNode) sessions() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.adopted)
}

const anyPort = "127.0.0.1:0"

func TestEndsThatDialAtOnceSettleOnOneSession(t *testing.T) {
	for range 10 {
		var both sync.WaitGroup
		both.Add(2)
		together := func() Options {
			arrive := sync.OnceFunc(both.Done)
			return Options{DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
				arrive()
				both.Wait()
				return new(net.Dialer).DialContext(ctx, network, addr)
			}}
		}
		a, b := newMeshNode(t, 1, anyPort, together()), newMeshNode(t, 2, anyPort, together())
		peers := map[uint64]string{1: a.server.addr, 2: b.server.addr}
		a.Want(peers)
		b.Want(peers)
		eventually(t, "both ends hold the same session alone", func() bool {
			ab, ba := a.Conn(2), b.Conn(1)
			return ab != nil && ba != nil && ab.dialled != ba.dialled && a.sessions() == 1 && b.sessions() == 1
		})
		if a.Conn(1) != nil {
			t.Fatal("a node dialled itself")
		}
	}
}

func TestDrainingConnectionFinishesItsCalls(t *testing.T) {
	t.Parallel()
	o := Options{limits: limited(func(l *limits) { l.keepalive = 300 * time.Millisecond })}
	s := listen(t, o)
	c, served := s.dial(t, o), receive(t, s.conns)
	answered := make(chan error, 1)
	check(t, c.Go(kindNote, nil, func(_ []byte, err error) { answered <- err }))
	receive(t, s.notes)
	c.drain()
	served.drain()
	time.Sleep(2 * o.limits.keepalive)
	served.Reply(1, nil)
	check(t, receive(t, answered))
	receive(t, c.Context().Done())
}

func TestMeshReportsARefusalAndReconnects(t *testing.T) {
	a, b := newMeshNode(t, 1, anyPort, Options{}), newMeshNode(t, 2, anyPort, Options{})
	a.Want(map[uint64]string{2: b.server.addr})
	eventually(t, "connected", func() bool { return a.Conn(2) != nil })
	b.server.stop()
	eventually(t, "a dial is refused", func() bool { return IsRefused(receive(t, a.failed)) })
	if a.Conn(2) != nil {
		t.Error("a closed connection is still offered")
	}
	moved := newMeshNode(t, 2, anyPort, Options{})
	a.Want(map[uint64]string{2: moved.server.addr})
	for range 3 {
		eventually(t, "connected again", func() bool { return a.Conn(2) != nil })
		wantEcho(t, a.Conn(2), nil)
		a.Conn(2).Close()
	}
}

func TestReturningPeerReplacesItsDeadSession(t *testing.T) {
	t.Parallel()
	link := new(tap)
	a, b := newMeshNode(t, 1, anyPort, Options{DialContext: link.dial}), newMeshNode(t, 2, anyPort, Options{})
	a.Want(map[uint64]string{2: b.server.addr})
	eventually(t, "connected", func() bool { return a.Conn(2) != nil })
	dead := a.Conn(2)
	link.mute.Store(true)
	link.deaf.Store(true)
	b.server.stop()
	newMeshNode(t, 2, anyPort, Options{}).Want(map[uint64]string{1: a.server.addr})
	receive(t, dead.Context().Done())
	eventually(t, "connected again", func() bool { return a.Conn(2) != nil })
	wantEcho(t, a.Conn(2), nil)
}

func TestMeshRefusesTheWrongNodeButIntroducesItself(t *testing.T) {
	heard := make(chan Hello, 1024)
	empty := listen(t, Options{Admit: func(h Hello) error { heard <- h; return nil }})
	a := newMeshNode(t, 1, anyPort, Options{})
	a.Want(map[uint64]string{2: empty.addr})
	wantRefusal(t, receive(t, a.failed), CodeWrongNode, "node 2 was expected")
	empty.wantLog(t, "node 2 was expected")
	if h := receive(t, heard); h.Node != 1 || h.Role != RoleMember || a.Conn(2) != nil || len(empty.conns) != 0 {
		t.Errorf("heard %+v, or kept a connection", h)
	}
}

func TestMeshAdoptsVisitorsButNotClients(t *testing.T) {
	a := newMeshNode(t, 1, anyPort, Options{})
	visitor := a.server.dial(t, Options{Hello: says(Hello{Role: RoleVisitor, Node: 8})})
	client := a.server.dial(t, Options{Hello: says(Hello{Role: RoleWriter, Node: 9})})
	wantEcho(t, visitor, nil)
	wantEcho(t, client, nil)
	a.Want(nil)
	if a.Conn(8) == nil || a.Conn(9) != nil {
		t.Fatal("want the visitor and not the client")
	}
	a.Close()
	receive(t, visitor.Context().Done())
	wantEcho(t, client, nil)
}
