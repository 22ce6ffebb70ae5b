package retry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

func TestTriesEndWithTheCallTheNodeOrPatience(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		busy, open := errors.New("busy"), t.Context()
		closed, end := context.WithCancelCause(open)
		end(fault.ErrClosed)
		distant, cancel := context.WithTimeout(open, 2*Patience)
		defer cancel()
		for _, c := range []struct {
			ctx, life context.Context
			lasts     time.Duration
			want      []error
		}{
			{distant, open, 2 * Patience, []error{fault.ErrUnavailable, busy, context.DeadlineExceeded}},
			{open, open, Patience, []error{fault.ErrUnavailable, busy, ErrGaveUp}},
			{closed, open, 0, []error{fault.ErrUnavailable, context.Canceled}},
			{closed, closed, 0, []error{fault.ErrClosed}},
		} {
			var loop Loop
			start := time.Now()
			for loop.Next(c.ctx, c.life, nil) {
				loop.BackOff(busy)
			}
			for _, want := range c.want {
				if took := time.Since(start); !errors.Is(loop.Err(), want) || took.Truncate(time.Second) != c.lasts {
					t.Errorf("got %v after %v, want %v after %v", loop.Err(), took, want, c.lasts)
				}
			}
		}
	})
}

func TestOnlyTheFirstFewTriesAreImmediate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var loop Loop
		immediate := 0
		for start := time.Now(); loop.Next(t.Context(), t.Context(), nil) && time.Since(start) == 0; {
			immediate++
		}
		if immediate != immediateTries {
			t.Errorf("%d tries came with no wait", immediate)
		}
	})
}
