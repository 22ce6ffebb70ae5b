package kv_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

func TestUnlockReleasesALockEvenIfItsContextHasEnded(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		db := memoryCluster(t, kvtest.Options{Nodes: 3}).DB(0)
		ctx, cancel := context.WithCancel(t.Context())
		lock, err := db.Lock(ctx, "leader")
		must(t, err)
		cancel()
		must(t, lock.Unlock(ctx))

		lock, err = db.TryLock(t.Context(), "leader")
		must(t, err)
		must(t, lock.Unlock(lock.Context())) // Unlock itself ends this context.
		_, err = db.TryLock(t.Context(), "leader")
		must(t, err)
	})
}

func TestAWaiterThatRunsOutOfTimeIsToldWhichLockItWaitedFor(t *testing.T) {
	story.FakeTime(t, func(t *testing.T) {
		c := memoryCluster(t, kvtest.Options{Nodes: 3})
		_, err := c.DB(0).Lock(t.Context(), "leader")
		must(t, err)
		for name, db := range map[string]*kv.DB{"member": c.DB(1), "thin client": dialMembers(t, c, c.DB(0).Addr())} {
			// The time may run out before a request, or while one waits at the keeper.
			for _, timeout := range []time.Duration{0, 200 * time.Millisecond} {
				ctx, cancel := context.WithTimeout(t.Context(), timeout)
				_, err := db.Lock(ctx, "leader")
				cancel()
				if !errors.Is(err, kv.ErrUnavailable) || !errors.Is(err, context.DeadlineExceeded) ||
					!strings.HasPrefix(err.Error(), `waiting for the lock at "leader"`) {
					t.Errorf("after %v, a %s got %v", timeout, name, err)
				}
			}
		}
	})
}
