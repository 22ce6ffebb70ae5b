package holder

import (
	"testing"

	"github.com/pogokv/pogokv/kv/internal/lease"
)

func TestHolderCountsItsOneLeaseFromWhenItAsked(t *testing.T) {
	k, n, c := holding(t, "a", "b")
	k.now += length / 2
	k.confirm()
	c.renew()
	c.up.step()
	k.now += length - 1
	n.wantCopy("a", false)
	c.flush()
	n.wantCopy("a", true)
	n.wantCopy("b", true)
	k.now++
	n.wantCopy("a", false)
}

func TestCopyEndsNoLaterThanItsKeepersLease(t *testing.T) {
	k, n, c := holding(t)
	k.now += length * 9 / 10
	c.read("a")
	c.flush()
	n.wantCopy("a", true)
	k.now += length / 10
	n.wantCopy("a", false)
}

func TestHolderConfirmsOnlyWhatItNoLongerServesAndIsRefreshed(t *testing.T) {
	k, n, c := holding(t, "a", "b")
	n.ants.Use("a", 8) // Or the copy would not be worth its refresh.
	x := k.begin("a")
	c.down.step()
	n.wantCopy("a", false)
	n.wantCopy("b", true)
	if c.up.step(); !x.cleared {
		t.Fatal("the holder did not confirm")
	}
	k.apply(false)
	c.flush()
	n.wantCopy("a", true)

	k.begin("a")
	c.flush()
	k.apply(true)
	if c.flush(); n.Len() != 1 {
		t.Errorf("%d copies are left after one of two was deleted", n.Len())
	}
}

func TestNewEpochVoidsEarlierCopiesUntilTheyAreGrantedAgain(t *testing.T) {
	for name, next := range map[string]func(*keeper, *node, *conn) *conn{
		"new keeper":     func(k *keeper, n *node, _ *conn) *conn { return connect(n, k.newKeeper(1)) },
		"new connection": func(k *keeper, n *node, c *conn) *conn { c.cut(); return connect(n, k) },
		"lease waited out": func(k *keeper, _ *node, c *conn) *conn {
			k.now += lease.WaitOut(length)
			k.apply(false)
			k.confirm()
			return c
		},
	} {
		t.Run(name, func(t *testing.T) {
			k, n, c := holding(t, "a", "b", "c")
			c = next(k, n, c)
			k.versions["b"], k.versions["c"] = 10, 0
			c.renew()
			c.flush()
			n.wantCopy("a", false)
			n.wantCopy("b", false)
			c.regrant()
			c.flush()
			n.wantCopy("a", true)
			if n.wantCopy("b", true); n.Len() != 2 {
				t.Errorf("%d copies are left, want 2", n.Len())
			}
		})
	}
}

func TestLateGrantOfAnEndedEpochIsNotTaken(t *testing.T) {
	k, n, old := holding(t)
	old.read("a")
	old.up.step()
	c := connect(n, k)
	c.read("b")
	c.flush()
	x := k.begin("a")
	old.down.step()
	n.wantCopy("a", false)
	if old.flush(); !x.cleared {
		t.Error("the keeper still waits for an epoch that the holder has dropped")
	}
}

func TestRecalledEpochStaysDropped(t *testing.T) {
	k, n, c := holding(t, "a")
	k.grants.RecallAll()
	c.read("b")
	c.up.step()
	c.flush()
	n.wantCopy("a", false)
	if n.wantCopy("b", false); !k.grants.Empty() {
		t.Error("the keeper still has a holder")
	}
}

func TestWritersOwnCopyCostsNoRoundTrip(t *testing.T) {
	k, n, c := holding(t, "a")
	c.write("a", always)
	n.wantCopy("a", false)
	if c.up.step(); !k.writes[0].cleared || len(c.down.queue) > 0 {
		t.Fatal("the write waits for its own writer")
	}
	k.apply(false)
	c.flush()
	n.wantCopy("a", true)
}

func TestKeeperIsToldOfEveryCopyThatIsNotKept(t *testing.T) {
	w := newWorld(t)
	k, n := w.newKeeper(1), w.newNode(1, 1)
	c := connect(n, k)
	c.read("a")
	c.read("b") // It finds no slot.
	c.flush()
	n.Evict("a")
	n.wantCopy("a", false)
	c.read("c")
	if c.flush(); !k.begin("a").cleared || !k.begin("b").cleared || k.begin("c").cleared {
		t.Fatal("the keeper's grants do not match the copies")
	}
	n.Close()
	c.read("a")
	c.flush()
	if n.wantCopy("c", false); !k.grants.Empty() {
		t.Error("a closed holder has kept a lease")
	}
}
