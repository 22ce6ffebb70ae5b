package lease

import (
	"slices"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec/codectest"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

const length = time.Second

type link struct {
	node  ident.Node
	epoch Epoch
	heard []Notice
}

func (l *link) Node() ident.Node { return l.node }
func (l *link) Notify(n Notice)  { l.heard = append(l.heard, n) }
func (l *link) last() Notice     { return l.heard[len(l.heard)-1] }

type ledger struct {
	*Grants
	t       *testing.T
	cleared []string
}

func newLedger(t *testing.T) *ledger {
	b := &ledger{t: t}
	b.Grants = NewGrants(3, 7, length, func(key string) { b.cleared = append(b.cleared, key) })
	return b
}

// holder returns the link of a node that took a whole lease and keys at time zero.
func (b *ledger) holder(node ident.Node, keys ...string) *link {
	l := &link{node: node}
	l.epoch = b.Extend(l, 0, length).Epoch
	for _, key := range keys {
		b.Grant(l, key)
	}
	return l
}

func (b *ledger) confirm(l *link) {
	b.Receive(l, Notice{Kind: Confirm, Epoch: l.epoch, Number: l.last().Number})
}

func (b *ledger) wantCleared(when string, keys ...string) {
	b.t.Helper()
	if !slices.Equal(b.cleared, keys) {
		b.t.Fatalf("%s, writes of %q may go ahead, want %q", when, b.cleared, keys)
	}
}

func TestWaitOutCoversClocksThatDifferByFivePercentEachWay(t *testing.T) {
	if waited, lasts := float64(WaitOut(length))/1.05, float64(length)/0.95; waited < lasts {
		t.Errorf("a wait of %v is short of a lease of %v", time.Duration(waited), time.Duration(lasts))
	}
}

func TestWriteWaitsForEveryHolderOfItsKeyAndNoOther(t *testing.T) {
	b := newLedger(t)
	one, two, other := b.holder(1, "k"), b.holder(2, "k"), b.holder(3, "other")
	first, second := b.Begin("k", 0), b.Begin("k", 0)
	if first || second || !b.Begin("free", 0) || len(other.heard) > 0 {
		t.Fatal("the wrong writes wait")
	}
	b.confirm(one)
	b.wantCleared("after one confirmation of two")
	b.confirm(two)
	b.wantCleared("after both", "k")

	if b.End("k") {
		t.Fatal("a key with a write still under way is to be refreshed")
	}
	if !b.End("k") {
		t.Fatal("the former holders wait for no refresh")
	}
	invalidation := one.last()
	b.Refresh("k", cell.Cell{Version: 9})
	if n := one.last(); n.Kind != Refresh || n.Number <= invalidation.Number || n.Cell.Version != 9 || n.Writes != 2 {
		t.Fatalf("after %+v came %+v", invalidation, n)
	}
	if b.Begin("k", 0) {
		t.Error("a refresh does not count as a grant")
	}
}

func TestHolderStopsWaitingForAKeyThatStaysBusy(t *testing.T) {
	b := newLedger(t)
	l := b.holder(1, "k")
	b.Begin("k", 0)
	b.confirm(l)
	for range maxMissedWrites {
		if l.last().Kind != Invalidate {
			t.Fatalf("too soon: %+v", l.last())
		}
		b.Begin("k", 0)
		b.End("k")
	}
	if copies, busy := b.Copies("k"); l.last().Kind != Gone || copies > 0 || !busy || b.End("k") {
		t.Errorf("%d copies, busy %v, after %+v", copies, busy, l.last())
	}
}

func TestSilentHolderIsWaitedOutInFull(t *testing.T) {
	b := newLedger(t)
	l := b.holder(1, "k")
	b.Extend(l, 1, length/10) // A shorter grant takes nothing back.
	b.Begin("k", 1)
	b.Expire(WaitOut(length) - 1)
	b.wantCleared("just before the lease is waited out")
	b.Expire(WaitOut(length))
	b.wantCleared("once it is", "k")
	if !l.epoch.Before(b.Extend(l, 2*length, length).Epoch) {
		t.Error("the epoch goes on")
	}
}

func TestNoLeaseOutlastsTheKeepersOrAnUnconfirmedInvalidation(t *testing.T) {
	b := newLedger(t)
	l := b.holder(1, "k", "later")
	want := func(now, left, want time.Duration) {
		t.Helper()
		if got := b.Extend(l, now, left).For; got != want {
			t.Errorf("at %v with %v left, a lease of %v was given, want %v", now, left, got, want)
		}
	}
	want(0, length/4, length/4)
	want(0, -1, 0)
	b.Begin("k", 0)
	b.Begin("later", length/4)
	want(length/2, length, length/2)
	want(length, length, 0)
	b.confirm(l)
	want(length, length, length)
}

func TestNoticesOfAnotherEpochAreIgnored(t *testing.T) {
	b := newLedger(t)
	l := b.holder(1, "k")
	b.Begin("k", 0)
	for _, epoch := range []Epoch{{l.epoch.Term - 1, l.epoch.Serial}, {l.epoch.Term, l.epoch.Serial + 1}} {
		b.Receive(l, Notice{Kind: Confirm, Epoch: epoch, Number: 100})
		b.Receive(l, Notice{Kind: Return, Epoch: epoch, Number: 1, Key: "k"})
		b.Receive(l, Notice{Kind: Drop, Epoch: epoch})
		b.Yield(l, Notice{Epoch: epoch, Number: 1, Key: "k"})
	}
	b.Receive(&link{node: 2}, Notice{Kind: Drop, Epoch: l.epoch})
	b.wantCleared("after notices of other epochs and nodes")
}

func TestHolderIsNotForgottenWhileALaterGrantStands(t *testing.T) {
	b := newLedger(t)
	l := b.holder(1)
	first := Notice{Kind: Return, Epoch: l.epoch, Key: "k", Number: b.Grant(l, "k")}
	b.Grant(l, "k")
	b.Receive(l, first)
	if b.Yield(l, first); b.Begin("k", 0) {
		t.Fatal("giving up one grant undid a later one")
	}

	// The write goes ahead on a return, so its refresh crosses the confirmation.
	invalidation := l.last()
	b.Receive(l, Notice{Kind: Return, Epoch: l.epoch, Key: "k", Number: first.Number + 1})
	b.End("k")
	b.Grant(l, "k")
	b.Receive(l, Notice{Kind: Confirm, Epoch: l.epoch, Number: invalidation.Number})
	if b.Begin("k", 0) {
		t.Error("a confirmation undid a later grant")
	}
}

func TestNewConnectionEndsNoEpochUntilTheHolderSaysSo(t *testing.T) {
	b := newLedger(t)
	old := b.holder(1, "k")
	redialled := b.holder(1)
	if b.Begin("k", 0) || !old.epoch.Before(redialled.epoch) {
		t.Fatal("the new connection took the old one's place")
	}
	b.Receive(redialled, Notice{Kind: Confirm, Epoch: redialled.epoch, Number: 100})
	b.wantCleared("after a confirmation in the new epoch")
	b.Receive(redialled, Notice{Kind: Drop, Epoch: old.epoch})
	b.wantCleared("after the old epoch was dropped", "k")
}

func FuzzNotice(f *testing.F) {
	codectest.Fuzz(f, (*Notice).Write, (*Notice).Read,
		Notice{Kind: Invalidate, Nest: 3, Epoch: Epoch{1, 2}, Number: 4, Key: "k"},
		Notice{Kind: Refresh, Key: "k", Cell: cell.Cell{Value: []byte("v"), Version: 5, Expires: 6}, InvalidatedHolders: 2},
		Notice{Kind: Drop})
}
