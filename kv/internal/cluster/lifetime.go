package cluster

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/hooks"
)

// A lifetime is one run of a node. Every goroutine of this package belongs to
// it, and any part may end it.
type lifetime struct {
	ctx   context.Context // Ends when the node stops; its cause says why.
	stop  context.CancelCauseFunc
	tasks sync.WaitGroup
	log   *slog.Logger
	hooks *hooks.Hooks
}

func newLifetime(log *slog.Logger, h *hooks.Hooks) *lifetime {
	l := &lifetime{log: log, hooks: h}
	l.ctx, l.stop = context.WithCancelCause(context.Background())
	l.tasks.Go(func() {
		select {
		case <-h.Crash:
			l.stop(errors.New("the node was made to crash"))
		case <-l.ctx.Done():
		}
	})
	return l
}

// err says why the node stopped, and is nil while it runs.
func (l *lifetime) err() error { return context.Cause(l.ctx) }

// fail stops the node for good. It never blocks.
func (l *lifetime) fail(err error) {
	if l.ctx.Err() == nil {
		l.log.Error("stopping", "cause", err)
	}
	l.stop(err)
}

// crashPoint stops the node if a test wants it to crash at the named step.
func (l *lifetime) crashPoint(name string) error {
	err := l.hooks.At(name)
	if err != nil {
		l.fail(err)
	}
	return err
}

// within returns a context that ends with ctx or with the node.
func (l *lifetime) within(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	unhook := context.AfterFunc(l.ctx, func() { cancel(l.err()) })
	return ctx, func() { unhook(); cancel(nil) }
}

// A broadcast wakes any number of waiters, without a lock.
type broadcast struct{ current atomic.Pointer[chan struct{}] }

func newBroadcast() *broadcast {
	b := new(broadcast)
	b.current.Store(new(make(chan struct{})))
	return b
}

// next returns a channel that the next notify closes.
func (b *broadcast) next() <-chan struct{} { return *b.current.Load() }

func (b *broadcast) notify() { close(*b.current.Swap(new(make(chan struct{})))) }

// A wakeup wakes one loop. Calls that come while the loop is busy count as one.
type wakeup chan struct{}

func newWakeup() wakeup { return make(wakeup, 1) }

func (w wakeup) wake() {
	select {
	case w <- struct{}{}:
	default:
	}
}

// sleep waits for d or for wake, which may be nil, and reports whether ctx is
// still alive.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
