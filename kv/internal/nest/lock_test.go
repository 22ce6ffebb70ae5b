package nest

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

func (p *peer) takeLock(key string, ttl time.Duration) (token uint64) {
	return p.write(cell.Op{Action: cell.Put, Key: key, Cell: cell.NewLock(nil, ttl)}).result().Version
}

func (p *peer) renewLock(key string, token uint64) answer {
	return p.ask(msg.Request{Verb: msg.RenewLock, Purpose: msg.ForInternalUse, Wants: []msg.Want{{Key: key, Have: token}}})
}

func (a answer) wantStatus(want cell.Status, what string) {
	a.t.Helper()
	if got := a.result().Status; got != want {
		a.t.Errorf("%s gave status %d, want %d", what, got, want)
	}
}

func TestLockIsNotRenewedOnceItsDeletionIsOnItsWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		p := m.peer()
		token := p.takeLock("k", 200*time.Millisecond)
		p.renewLock("k", token).wantStatus(cell.OK, "a renewal in time")
		p.renewLock("k", token-1).wantStatus(cell.Failed, "a renewal with an earlier token")
		defer m.stall()()
		time.Sleep(500 * time.Millisecond)
		p.renewLock("k", token).wantStatus(cell.Failed, "a late renewal")
	})
}

// The nest to which it is moving may have started its timer already.
func TestLockIsNotRenewedInTheNestThatItIsLeaving(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, move := newCluster(t, 1, longLease).peer(), state.TxnID{Anchor: 1, Term: 1, Number: 1}
		token := p.takeLock("k", time.Minute)
		p.propose(state.Prepare, move, cell.Op{Action: cell.Leave, Key: "k", To: 1}).want(msg.Served)
		p.renewLock("k", token).wantStatus(cell.Retryable, "a renewal during the move")
	})
}

func TestExpiryOfALockSparesTheNextHolderWhoseWriteIsAheadOfIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		p := m.peer()
		p.takeLock("k", 200*time.Millisecond)
		release := m.stall()
		next := p.write(cell.Op{Action: cell.Put, Key: "k", Cell: cell.NewLock([]byte("next"), time.Minute)})
		time.Sleep(500 * time.Millisecond)
		release()
		next.want(msg.Served)
		time.Sleep(500 * time.Millisecond)
		p.wantValue("k", "next")
	})
}
