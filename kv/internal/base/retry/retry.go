// Package retry has the loop that repeats a call which has certainly not been
// applied.
package retry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// Patience is how long a call whose context has no deadline goes on trying.
const Patience = 30 * time.Second

// ErrGaveUp says that Patience has run out.
var ErrGaveUp = errors.New("gave up after 30s")

const (
	// Each wait is random around a span, which doubles from firstSpan to lastSpan.
	firstSpan = 500 * time.Microsecond
	lastSpan  = 64 * time.Millisecond
	// immediateTries is how many tries may follow each other with no wait, as they do
	// when a call is redirected. It keeps a circle of redirects from spinning.
	immediateTries = 6
)

// A Loop decides whether and when a call is tried again. The zero value is ready:
//
//	var loop retry.Loop
//	for loop.Next(ctx, life, nil) {
//		err := try()
//		if !worthRetrying(err) {
//			return err
//		}
//		loop.BackOff(err)
//	}
//	return loop.Err()
type Loop struct {
	// Endless lifts Patience, for a node that waits for its cluster.
	Endless bool
	// MaxSpan is about the longest wait between two tries. Zero means lastSpan.
	MaxSpan time.Duration

	tries     int
	mustWait  bool
	span      time.Duration
	firstWait time.Time
	cause     error // Why the latest try failed.
	stopped   error // Why Next returned false.
}

// Next waits until the next try is due, or until wake is closed. It returns false if
// there is to be no other try: ctx has ended, Patience has run out, or life has ended,
// which is the context of the node or client.
func (l *Loop) Next(ctx, life context.Context, wake <-chan struct{}) bool {
	l.tries++
	l.stopped = Ended(ctx, life)
	if l.stopped == nil && (l.mustWait || l.tries > immediateTries) {
		l.stopped = l.wait(ctx, life, wake)
	}
	l.mustWait = false
	return l.stopped == nil
}

func (l *Loop) wait(ctx, life context.Context, wake <-chan struct{}) error {
	if l.firstWait.IsZero() {
		l.firstWait = time.Now()
	}
	if _, ok := ctx.Deadline(); !ok && !l.Endless && time.Since(l.firstWait) > Patience {
		return ErrGaveUp
	}
	l.span = min(max(2*l.span, firstSpan), cmp.Or(l.MaxSpan, lastSpan))
	timer := time.NewTimer(l.span/4 + rand.N(l.span))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	case <-life.Done():
	}
	return Ended(ctx, life)
}

// BackOff records why a try failed, and makes the next try wait.
func (l *Loop) BackOff(cause error) { l.cause, l.mustWait = cause, true }

// BackOffFor is BackOff for a try that was costly: the next waits about span, or longer.
func (l *Loop) BackOffFor(cause error, span time.Duration) {
	l.BackOff(cause)
	l.span, l.MaxSpan = max(l.span, span/2), max(l.MaxSpan, span)
}

// Note records why a try failed, and lets the next try follow at once.
func (l *Loop) Note(cause error) { l.cause = cause }

// Stopped returns why Next returned false.
func (l *Loop) Stopped() error { return l.stopped }

// Err returns the call's error once Next has returned false. Unless the node or client
// has closed, the error matches fault.ErrUnavailable and says why the last try failed.
func (l *Loop) Err() error {
	switch {
	case errors.Is(l.stopped, fault.ErrClosed):
		return l.stopped
	case l.cause == nil:
		return fault.Unavailable(l.stopped)
	case errors.Is(l.cause, l.stopped):
		return fault.Unavailable(l.cause)
	}
	return fault.Unavailable(fmt.Errorf("%w (%w)", l.cause, l.stopped))
}

// Ended returns why life or ctx has ended, or nil.
func Ended(ctx, life context.Context) error {
	if life.Err() != nil {
		return context.Cause(life)
	}
	return ctx.Err()
}
