package node

import (
	"errors"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// declare tells one nest of a catalog that the registry does not have, so that no other hears of it.
func (r *rig) declare(nest ident.Nest) {
	r.step(nest, state.Command{Step: state.SetFeeds, Catalog: &change.Catalog{Generation: 7}})
}

func TestANestTakesNoCellUntilItKnowsEveryFeed(t *testing.T) {
	r, key := newMember(t, nil), keyIn(0, "k")
	r.write(put(key, "v"))
	r.move(key, 1)
	eventually(t, "the cell to leave", func() bool { return r.Nest(0).Meta().Cells == 0 })
	r.declare(1)
	goesHome := func() bool {
		r.ask(msg.Request{Verb: msg.Offer, Ant: &msg.Ant{From: 1, Homeward: true, Cells: []msg.MovingCell{{Key: key}}}})
		return r.Nest(0).Meta().Cells == 1
	}
	if goesHome() {
		t.Fatal("a cell went to a nest that would not record its changes")
	}
	r.declare(0)
	eventually(t, "the move", goesHome)
}

func TestANestTakesNoHomesUntilItKnowsEveryFeed(t *testing.T) {
	r, tried := newMember(t, nil), make(chan struct{})
	r.declare(0)
	r.hooks.Store("handover/decided", func() { close(tried) })
	h := ident.Handover{Number: 1, Hashes: ident.FoundingShare(0, nestCount)[0], From: 0, To: 1}
	must(t, r.Cluster.BeginHandover(r.ctx, h))
	taken := func() bool { return r.Nest(1).Home().Home.Share.Covers(h.Hashes) }
	if <-tried; taken() {
		t.Fatal("keys went to a nest that would not record their changes")
	}
	r.declare(1)
	eventually(t, "the handover", taken)
}

func TestOnlyAClaimAboveEveryCounterIsRefused(t *testing.T) {
	const farAhead = 1 << 52
	member := newListeningMember(t)
	visitor := member.visit(new(cable))
	if err := visitor.CheckSeen(visitor.ctx, farAhead); !errors.Is(err, fault.ErrInvalid) {
		t.Fatalf("a false claim gave %v", err)
	}
	member.step(1, state.Command{Step: state.Lift, Version: farAhead})
	must(t, visitor.CheckSeen(visitor.ctx, farAhead))
}
