package cluster

import (
	"context"
	"net"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/kv/internal/replica"
	"github.com/pogokv/pogokv/wire"
)

func TestOnlyMembersReachRaftAndTheRoster(t *testing.T) {
	w := newWorld(t)
	a, v := w.add("a"), w.visitor("a")
	w.start(a, v)
	floorOne := encode(registry.Command{Op: registry.OpFloor, Floor: 1})
	rosterGossip := encode(gossipMessage{Roster: &registry.Roster{Version: 99, Floor: 1}})
	for _, tc := range []struct {
		role wire.Role
		kind wire.Kind
		body []byte
	}{
		{wire.RoleWriter, kindCommand, floorOne},
		{wire.RoleReader, kindProbe, nil},
		{wire.RoleWriter, kindRaft, nil},
		{wire.RoleWriter, kindGossip, rosterGossip},
		{wire.RoleVisitor, kindRaft, nil},
		{wire.RoleVisitor, kindGossip, rosterGossip},
	} {
		conn, err := wire.Dial(w.ctx, "a", wire.Options{
			Hello: func() wire.Hello {
				return wire.Hello{Role: tc.role, Cluster: a.Settings().Cluster, Node: uint64(ident.NewVisitor(ident.Random)), Extra: encode(helloExtra{})}
			},
			Admit: func(wire.Hello) error { return nil }, Handler: echo{},
			DialContext: func(ctx context.Context, _, to string) (net.Conn, error) { return w.dial(ctx, "client", to) },
		})
		w.must(err)
		if reply, err := conn.Call(w.ctx, FirstUserKind, []byte("hi")); err != nil || string(reply) != "hi" {
			t.Errorf("role %v: the handler answered %q, %v", tc.role, reply, err)
		}
		w.must(conn.Send(tc.kind, tc.body))
		w.eventually("the connection is closed", func() bool { return conn.Context().Err() != nil })
		hangUp(conn)
	}
	join := registry.Command{Op: registry.OpJoin, Member: registry.Member{ID: 7, Name: "seven"}}
	_, err := sendCommand(w.ctx, v.Conn(a.Self()), join)
	w.wantError(err, fault.ErrDenied, "")
	if view := a.View(); view.Floor != DefaultFloor || len(view.Members) != 1 {
		t.Fatalf("the roster changed: %+v", view)
	}
}

func TestReportsMergeInAnyOrder(t *testing.T) {
	config := func(version uint64) replica.Config {
		return replica.Config{Voters: []replica.ID{replica.ID(version + 1)}, Version: version}
	}
	reports := []groupReport{
		{Term: 2, Keeper: 1, Config: config(3)},
		{Term: 3, Config: config(0)},
		{Term: 3, Keeper: 2, Config: config(2)},
		{Term: 3, Keeper: 2, Resigned: true},
	}
	for first := range reports {
		for _, stride := range []int{1, 3} {
			var got groupReport
			for i := range reports {
				got.merge(reports[(first+i*stride)%len(reports)])
			}
			if got.Term != 3 || got.Keeper != 2 || got.keeper() != 0 || got.Config.Version != 3 {
				t.Errorf("from %d by %d: %+v", first, stride, got)
			}
		}
	}
}

func FuzzGreeting(f *testing.F) {
	f.Add(encode(helloExtra{Addr: "a", Boot: 2, Nonces: []uint64{1, 2}}), uint64(1))
	f.Add([]byte(`{"Boot":0,"Nonces":[]}`), uint64(0))
	f.Fuzz(func(t *testing.T, extra []byte, known uint64) {
		g, ok := readExtra(wire.Hello{Role: wire.RoleMember, Node: 1, Extra: extra})
		if ok && g.Boot < known != (incarnation{Boot: known}).contradicts(g.Boot, make([]uint64, len(g.Nonces))) {
			t.Fatalf("%+v after start %d", g, known)
		}
	})
}
