package retry

import (
	"context"
	"errors"
	"testing"
	"time"
)

func TestTriesEndWithTheCallTheNodeOrPatience(t *testing.T) {
	stopped := errors.New("stopped")
	open := context.Background()
	ended, end := context.WithCancelCause(open)
	end(stopped)
	distant, cancel := context.WithTimeout(open, time.Hour)
	defer cancel()
	for i, c := range []struct {
		ctx, life context.Context
		age       time.Duration
		want      error
	}{
		{open, open, 0, nil},
		{ended, open, 0, context.Canceled},
		{ended, ended, 0, stopped},
		{open, open, 2 * Patience, ErrGaveUp},
		{distant, open, 2 * Patience, nil},
	} {
		b := Backoff{since: time.Now().Add(-c.age)}
		if err := b.Wait(c.ctx, c.life, nil); !errors.Is(err, c.want) {
			t.Errorf("case %d gave %v, want %v", i, err, c.want)
		}
	}
}
