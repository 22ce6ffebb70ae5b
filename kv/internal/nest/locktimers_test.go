package nest

import (
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/clock"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
)

func TestHandoverDoesNotReviveALockWhoseDeletionIsOnItsWay(t *testing.T) {
	k := &keeper{env: &Env{Clock: clock.New(0)}}
	k.lockTimers.byKey = map[string]*lockTimer{"k": {token: 7, ends: never}}
	k.trackLocks(&state.Effects{HomeChanged: []string{"k"}})
	rec := state.Record{Kind: state.Live, Cell: cell.NewLock(nil, time.Second)}
	if rec.Version = 7; k.renewLock("k", 7, rec) {
		t.Error("the lock was renewed")
	}
}
