package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/sim/memnet"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

func mustLock(c *story.Cluster, db *kv.DB, key string, opts ...kv.LockOption) *kv.Lock {
	c.T.Helper()
	lock, err := db.Lock(c.Context(), key, opts...)
	c.Must(err)
	return lock
}

func cutOff(c *story.Cluster, host string) (mend func()) {
	return c.Network.Impair(memnet.Across(host), memnet.Condition{Cut: true})
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got the error %v, want %v", err, want)
	}
}

func TestLockIsAKeyThatRenewsItselfUnseen(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3}, func(c *story.Cluster) {
		db, other := c.Client("thin", kv.DialConfig{}), c.DB(1)
		ctx, cancel := context.WithCancel(c.Context())
		lock, err := db.Lock(ctx, "leader", kv.LockValue([]byte("ada")), kv.LockTTL(time.Second))
		c.Must(err)
		cancel()
		c.Advance(4 * time.Second)
		got, err := other.Get(c.Context(), "leader")
		if err != nil || string(got.Value) != "ada" || got.Version != lock.Token() || time.Until(got.Expires) != time.Second || lock.Context().Err() != nil {
			t.Errorf("the lock with token %d reads as %+v (%v), and its context says %v", lock.Token(), got, err, lock.Context().Err())
		}
		_, err = other.TryLock(c.Context(), "leader")
		wantError(t, err, kv.ErrLocked)

		c.Must(lock.Unlock(c.Context()))
		next, err := other.TryLock(c.Context(), "leader")
		c.Must(err)
		c.Must(lock.Unlock(c.Context())) // Again, which leaves the next holder alone.
		wantError(t, lock.Context().Err(), context.Canceled)
		wantError(t, db.Update(c.Context(), func(tx *kv.Tx) error { return tx.Holding(lock) }), kv.ErrLockLost)
		c.Must(db.Update(c.Context(), func(tx *kv.Tx) error { return tx.Holding(next) }))
		if next.Token() <= lock.Token() {
			t.Errorf("token %d came after %d", next.Token(), lock.Token())
		}

		c.Put(db, "leader", "overwritten")
		c.Advance(kv.DefaultLockTTL / 4)
		wantError(t, context.Cause(next.Context()), kv.ErrLockLost)
		wantError(t, next.Unlock(c.Context()), kv.ErrLockLost)
		c.Advance(kv.DefaultLockTTL)
		c.WantValue(db, "leader", "overwritten")

		mustLock(c, db, "closed")
		c.Must(db.Close())
		c.WantGetError(other, "closed", kv.ErrNotFound)
	})
}

type dialer = func(ctx context.Context, network, addr string) (net.Conn, error)

func countingDialer(dial dialer, sent *atomic.Int64) dialer {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return countingConn{conn, sent}, nil
	}
}

type countingConn struct {
	net.Conn
	sent *atomic.Int64
}

func (c countingConn) Write(p []byte) (int, error) {
	c.sent.Add(int64(len(p)))
	return c.Conn.Write(p)
}

func TestHundredWaitersGetALockInTurnWithoutPolling(t *testing.T) {
	var sent atomic.Int64 // By the visitor.
	story.Run(t, story.Options{Nodes: 3, Config: func(i int, cfg *kv.Config) {
		if cfg.DisablePlacement = true; i < 0 {
			cfg.DialContext = countingDialer(cfg.DialContext, &sent)
		}
	}}, func(c *story.Cluster) {
		sentWhile := func(fn func()) int64 {
			before := sent.Load()
			fn()
			return sent.Load() - before
		}
		wait := func() { c.Advance(3 * time.Second) }
		visitor := c.Visitor("visitor")
		dbs := []*kv.DB{visitor, c.DB(1), visitor, c.Client("thin", kv.DialConfig{}), visitor, c.Client("direct", kv.DialConfig{Direct: true})}
		first := mustLock(c, c.DB(0), "job")
		idle := sentWhile(wait)
		var order []int // The lock guards it.
		var guard sync.Mutex
		var waiters sync.WaitGroup
		for i := range 100 {
			waiters.Go(func() {
				lock, err := dbs[i%len(dbs)].Lock(c.T.Context(), "job")
				if err != nil || !guard.TryLock() {
					t.Errorf("waiter %d is not alone, or has failed: %v", i, err)
					return
				}
				order = append(order, i)
				c.Advance(time.Millisecond)
				guard.Unlock()
				wantError(t, lock.Unlock(c.T.Context()), nil)
			})
			c.Advance(5 * time.Millisecond)
		}
		const request = 30 // Bytes, at least.
		if waiting := sentWhile(wait); waiting > idle+10*request {
			t.Errorf("with 50 waiters the visitor sent %d bytes, and with none %d", waiting, idle)
		}
		start := time.Now()
		c.Must(first.Unlock(c.Context()))
		if passing := sentWhile(waiters.Wait); passing > idle+50*8*request {
			t.Errorf("the visitor sent %d bytes for its 50 turns, so more than one waiter woke at a time", passing)
		}
		if took := time.Since(start); len(order) != 100 || !slices.IsSorted(order) || took > 2*time.Second {
			t.Errorf("in %v the lock went to %v", took, order)
		}
	})
}

func TestWaitersThatGiveUpOrFreezeDoNotHoldUpTheNext(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3, Config: withoutPlacement}, func(c *story.Cluster) {
		thin := c.Client("thin", kv.DialConfig{Addrs: c.Addrs()[:1]})
		for _, frozen := range []bool{false, true} {
			held := mustLock(c, c.DB(1), "job")
			ctx, giveUp := context.WithCancel(c.T.Context())
			var all sync.WaitGroup
			for range 5 {
				all.Go(func() {
					_, err := thin.Lock(ctx, "job")
					wantError(t, err, context.Canceled)
				})
			}
			c.Advance(50 * time.Millisecond)
			limit := 50 * time.Millisecond
			if frozen {
				limit = time.Second
				cutOff(c, "thin")
			} else {
				giveUp()
			}
			c.Advance(10 * time.Millisecond)
			start := time.Now()
			c.Must(held.Unlock(c.Context()))
			c.Must(mustLock(c, c.DB(2), "job").Unlock(c.Context()))
			if took := time.Since(start); took > limit {
				t.Errorf("frozen %v: the next waiter took %v", frozen, took)
			}
			giveUp()
			all.Wait()
		}
	})
}

// The keeper's clock is fast, its wall clock jumps ahead, and the holder's clock is slow and its answers late.
func TestContextOfACutOffHolderEndsBeforeTheNextHolderBegins(t *testing.T) {
	const ttl = 5 * time.Second
	var clocks sync.Map
	story.Run(t, story.Options{Nodes: 3, Config: withoutPlacement, Hooks: func(i int, h *kvtest.Hooks) {
		if h.Clock = kvtest.NewClock(0.05); i < 0 {
			h.Clock = kvtest.NewClock(-0.05)
		}
		clocks.Store(i, h.Clock)
	}}, func(c *story.Cluster) {
		visitor := c.Visitor("visitor")
		lock := mustLock(c, visitor, "job", kv.LockTTL(ttl))
		for i := range c.Len() {
			clock, _ := clocks.Load(i)
			clock.(*kvtest.Clock).StepWall(time.Hour)
		}
		c.Network.Impair(func(r memnet.Route) bool { return r.To == "visitor" }, memnet.Condition{Delay: 900 * time.Millisecond})
		c.Advance(2950 * time.Millisecond) // An answer has just come, and the next request has yet to go.
		c.Must(lock.Context().Err())
		c.Network.Impair(func(r memnet.Route) bool { return r.From == "visitor" }, memnet.Condition{Cut: true})
		derived, cancel := context.WithCancel(lock.Context())
		defer cancel()
		start := time.Now()
		mustLock(c, c.DB(0), "job")
		if derived.Err() == nil || time.Since(start) > ttl+200*time.Millisecond {
			t.Errorf("after %v the next holder began, and the context of the last said %v", time.Since(start), derived.Err())
		}
		wantError(t, context.Cause(lock.Context()), kv.ErrLockLost)
	})
}

func TestGuardedWriteOfAHolderThatPausedBeforeItsCommitFails(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3, Config: withoutPlacement}, func(c *story.Cluster) {
		keys, db := keysIn(2), c.Client("thin", kv.DialConfig{})
		lock, paused := mustLock(c, db, keys[0], kv.LockTTL(time.Second)), false
		err := db.Update(c.Context(), func(tx *kv.Tx) error {
			if err := errors.Join(tx.Holding(lock), tx.Put(keys[1], []byte("late"))); err != nil || paused {
				return err
			}
			paused = true
			defer cutOff(c, "thin")()
			mustLock(c, c.DB(0), keys[0])
			c.Put(c.DB(0), keys[1], "next")
			return nil
		})
		wantError(t, err, kv.ErrLockLost)
		c.WantValue(db, keys[1], "next")
	})
}

func TestFailoverCostsALiveHolderNothingAndADeadOneItsLock(t *testing.T) {
	const ttl = 5 * time.Second // A frozen keeper is replaced in a little under half of that.
	for name, fail := range map[string]func(*story.Cluster, int){
		"killed": func(c *story.Cluster, i int) { c.Crash(i) },
		"frozen": func(c *story.Cluster, i int) { c.Isolate(i) },
	} {
		t.Run(name, func(t *testing.T) {
			story.Run(t, story.Options{Nodes: 3, Nests: 1, Config: withoutPlacement}, func(c *story.Cluster) {
				mustLock(c, c.Client("dead", kv.DialConfig{}), "dead", kv.LockTTL(ttl))
				keeper := c.KeeperOf("dead")
				addrs := append([]string{c.Addr(keeper)}, c.Addrs()...)
				var live []*kv.Lock
				for i, db := range []*kv.DB{c.DB((keeper + 1) % 3), c.Visitor("visitor"), c.Client("thin", kv.DialConfig{Addrs: addrs})} {
					live = append(live, mustLock(c, db, fmt.Sprint("live/", i), kv.LockTTL(ttl)))
				}
				c.Advance(ttl/5 - 50*time.Millisecond) // The worst moment is just before a renewal.
				cutOff(c, "dead")
				fail(c, keeper)
				mustLock(c, c.DB((keeper+1)%3), "dead")
				c.Advance(ttl)
				for _, lock := range live {
					c.Must(lock.Unlock(c.Context()))
				}
			})
		})
	}
}

func TestLocksAndTheirWaitersFollowAHandover(t *testing.T) {
	var controls sync.Map
	story.Run(t, story.Options{Nodes: 3, Nests: 4, Config: withoutPlacement, Hooks: func(i int, h *kvtest.Hooks) {
		h.Started = func(control hooks.HomeControl) { controls.Store(i, control) }
	}}, func(c *story.Cluster) {
		key := keysIn(1)[0]
		mustLock(c, c.Client("dead", kv.DialConfig{}), key, kv.LockTTL(2*time.Second))
		cutOff(c, "dead")
		from, start := c.Where(key).Nest, time.Now()
		var handover sync.WaitGroup
		handover.Go(func() {
			c.Advance(100 * time.Millisecond)
			control, _ := controls.Load(0)
			wantError(t, control.(hooks.HomeControl).HandOver(c.Context(), ident.Handover{Hashes: ident.FoundingShare(0, 4)[0], To: 1}), nil)
		})
		mustLock(c, c.DB(1), key)
		handover.Wait()
		if to, took := c.Where(key).Nest, time.Since(start); to == from || took < 2*time.Second || took > 4*time.Second {
			t.Errorf("the lock went from nest %d to %d, and was free after %v", from, to, took)
		}
	})
}

func TestLockIsKeptWhileItsCellMovesAndTimedWhereItArrives(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3, Config: func(_ int, c *kv.Config) { c.HalfLife = time.Second }}, func(c *story.Cluster) {
		c.Put(c.DB(0), "job", "")
		from, visitor := c.Where("job"), c.Visitor("visitor")
		writer := c.DB((c.Index(from.Keeper) + 1) % 3)
		for c.Where("job").Nest == from.Nest { // It goes to its writer, and will go home once nobody writes it.
			c.Put(writer, "job", "")
			c.Advance(10 * time.Millisecond)
		}
		c.Must(writer.Delete(c.Context(), "job"))
		lock := mustLock(c, visitor, "job", kv.LockTTL(time.Second))
		if c.Where("job").Nest == from.Nest {
			t.Fatal("the lock began at home")
		}
		c.Eventually(func() error {
			if c.Advance(time.Second / 2); c.Where("job").Nest != from.Nest {
				return errors.New("the lock has not gone home")
			}
			return nil
		})
		c.Must(lock.Context().Err())
		cutOff(c, "visitor")
		mustLock(c, writer, "job")
		wantError(t, context.Cause(lock.Context()), kv.ErrLockLost)
	})
}

func TestRestoredClusterHasNoLocksAndHigherTokens(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "restored")
	story.Run(t, story.Options{}, func(c *story.Cluster) {
		old := mustLock(c, c.DB(0), "job")
		var file bytes.Buffer
		_, err := c.DB(0).Backup(c.Context(), &file)
		c.Must(err)
		_, err = kv.Restore(c.Context(), dir, &file)
		c.Must(err)
		db, err := kv.Open(c.Context(), kv.Config{Dir: dir})
		c.Must(err)
		defer db.Close()
		if lock, err := db.TryLock(c.Context(), "job"); err != nil || lock.Token() <= old.Token() {
			t.Errorf("after token %d, TryLock gave %v, %v", old.Token(), lock, err)
		}
	})
}

func TestRecoveredClusterKeepsALockForItsTTLAndGivesHigherTokens(t *testing.T) {
	const ttl = 20 * time.Second
	story.FakeTime(t, func(t *testing.T) {
		c := story.New(t, story.Options{Nodes: 3, Config: withoutPlacement})
		old := mustLock(c, c.Client("holder", kv.DialConfig{}), "job", kv.LockTTL(ttl))
		c.Advance(time.Second)
		for i := range c.Len() {
			c.Kill(i)
		}
		_, err := kv.Recover(c.Context(), []string{c.Dir(0)})
		c.Must(err)
		start := time.Now()
		c.Must(c.Restart(c.Context(), 0))
		_, err = c.DB(0).TryLock(c.Context(), "job")
		wantError(t, err, kv.ErrLocked)
		next := mustLock(c, c.DB(0), "job")
		wantError(t, context.Cause(old.Context()), kv.ErrLockLost)
		if took := time.Since(start); took < ttl || took > ttl+5*time.Second || next.Token() <= old.Token() {
			t.Errorf("after %v, token %d followed %d", took, next.Token(), old.Token())
		}
		wantError(t, c.DB(0).Update(c.Context(), func(tx *kv.Tx) error { return tx.Holding(old) }), kv.ErrLockLost)
	})
}

func TestDeleteRangeBreaksALockAndWakesItsWaiter(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3, Config: withoutPlacement}, func(c *story.Cluster) {
		old, start := mustLock(c, c.DB(0), "job", kv.LockTTL(5*time.Second)), time.Now()
		var deleting sync.WaitGroup
		defer deleting.Wait()
		deleting.Go(func() {
			c.Advance(100 * time.Millisecond)
			_, err := c.DB(2).DeleteRange(c.Context(), kv.Prefix("j"))
			wantError(t, err, nil)
		})
		if mustLock(c, c.DB(1), "job"); time.Since(start) > time.Second {
			t.Errorf("the waiter took %v", time.Since(start))
		}
		c.Advance(2 * time.Second)
		wantError(t, context.Cause(old.Context()), kv.ErrLockLost)
	})
}
