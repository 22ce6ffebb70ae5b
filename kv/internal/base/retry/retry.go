// Package retry paces the tries of a call that has certainly not been applied.
// It imports nothing of ours.
package retry

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

// Patience is how long a call whose context has no deadline goes on trying.
const Patience = 30 * time.Second

// ErrGaveUp says that Patience has run out.
var ErrGaveUp = errors.New("gave up after 30s")

// A Backoff waits at random, and longer each time. The zero value is ready.
type Backoff struct {
	since time.Time
	span  time.Duration
}

const (
	firstSpan = 500 * time.Microsecond
	lastSpan  = 64 * time.Millisecond
)

// Wait returns nil when it is time for another try, which news brings forward.
// Otherwise it says why there is to be none: ctx has ended, or life, which is
// that of the node or client, or Patience.
func (b *Backoff) Wait(ctx, life context.Context, news <-chan struct{}) error {
	if b.since.IsZero() {
		b.since = time.Now()
	}
	if _, ok := ctx.Deadline(); !ok && time.Since(b.since) > Patience {
		return ErrGaveUp
	}
	b.span = min(max(2*b.span, firstSpan), lastSpan)
	timer := time.NewTimer(b.span/4 + rand.N(b.span))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-news:
	case <-ctx.Done():
	case <-life.Done():
	}
	return Ended(ctx, life)
}

// Ended returns why life or ctx has ended, or nil.
func Ended(ctx, life context.Context) error {
	if life.Err() != nil {
		return context.Cause(life)
	}
	return ctx.Err()
}
