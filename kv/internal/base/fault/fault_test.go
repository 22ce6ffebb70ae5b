package fault

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/codec/codectest"
)

func carry(err error) error {
	var w codec.Writer
	Write(&w, err)
	return Read(&codec.Reader{B: w.B})
}

func TestErrorKeepsItsKindAndGainsNoOtherAcrossTheWire(t *testing.T) {
	for _, kind := range kinds {
		got := carry(fmt.Errorf("why: %w", kind))
		for _, other := range kinds {
			if errors.Is(got, other) != errors.Is(kind, other) {
				t.Errorf("%v matches %v: %v", got, other, errors.Is(got, other))
			}
		}
	}
}

func TestUnknownOutcomeNeverInvitesASecondTry(t *testing.T) {
	err := Unknown(Unavailable(context.DeadlineExceeded))
	for _, err := range []error{err, carry(err)} {
		if errors.Is(err, ErrUnavailable) || !errors.Is(err, ErrUnknownOutcome) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%v is of the wrong kinds", err)
		}
	}
	if !errors.Is(Unknown(context.Canceled), context.Canceled) {
		t.Error("a cancellation is lost")
	}
}

func FuzzError(f *testing.F) {
	type reply struct{ Err error }
	codectest.Fuzz(f, func(p *reply, w *codec.Writer) { Write(w, p.Err) }, func(p *reply, r *codec.Reader) { p.Err = Read(r) },
		reply{}, reply{ErrNotFound}, reply{Unknown(ErrClosed)})
}
