package replica

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// errHalted is the cause of a stop that was asked for.
var errHalted = fmt.Errorf("%w", fault.ErrClosed)

// A lifetime owns a host's goroutines. An error in one of them ends them all.
type lifetime struct {
	ctx     context.Context // Its cause is errHalted, or the fatal error.
	cancel  context.CancelCauseFunc
	failed  atomic.Bool
	joining sync.Mutex // Keeps a worker from being added while endAndWait begins to wait.
	workers sync.WaitGroup
}

// stop ends the host because of err, if that is not nil, and returns err.
func (l *lifetime) stop(err error) error {
	if err != nil {
		l.failed.Store(true)
		l.cancel(err)
	}
	return err
}

// endAndWait ends all goroutines, and reports whether none had failed.
func (l *lifetime) endAndWait() bool {
	l.joining.Lock()
	l.cancel(errHalted)
	l.joining.Unlock()
	l.workers.Wait()
	return errors.Is(context.Cause(l.ctx), errHalted) && !l.failed.Load()
}

// enter counts the caller among the workers, unless the host has stopped.
func (l *lifetime) enter() bool {
	l.joining.Lock()
	defer l.joining.Unlock()
	if l.ctx.Err() != nil {
		return false
	}
	l.workers.Add(1)
	return true
}

// spawn runs work, whose error or panic is fatal, unless the host has stopped.
func (l *lifetime) spawn(work func() error) {
	if l.enter() {
		go func() {
			defer l.workers.Done()
			_ = l.stop(catchPanic(work))
		}()
	}
}

// catchPanic turns a panic, which is how Raft reports a broken invariant, into an error.
func catchPanic(work func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("replication stopped on an internal error: %v\n%s", r, debug.Stack())
		}
	}()
	return work()
}
