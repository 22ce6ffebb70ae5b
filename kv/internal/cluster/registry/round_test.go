package registry

import (
	"errors"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/wire"
)

func TestASecretCannotTakeEffectOnceItsRoundHasEnded(t *testing.T) {
	r, err := new(Roster).Apply(Command{Op: OpEndRound})
	if err != nil {
		t.Fatal(err)
	}
	rotate := Command{Op: OpRotate, Rotation: Rotation{From: wire.Key{1}, To: wire.Key{2}}}
	if _, err := r.Apply(rotate); !errors.Is(err, fault.ErrConflict) {
		t.Errorf("a late rotation gave %v", err)
	}
	if r, err = r.Apply(Command{Op: OpEndRound}); err != nil {
		t.Fatal(err)
	}
	rotate.Round = 1
	if _, err := r.Apply(rotate); err != nil {
		t.Errorf("after a repeated end of the round before, a rotation gave %v", err)
	}
}
