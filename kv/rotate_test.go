package kv_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

// keepBusy has each DB count, read and watch, and fails the test at any error or reset. stop
// checks that each addition was applied once.
func keepBusy(c *story.Cluster, dbs []*kv.DB) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	for i, db := range dbs {
		key := fmt.Sprint("a/counter", i)
		workers.Go(func() {
			for n := int64(1); ctx.Err() == nil; n++ {
				call, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
				sum, err := db.Add(call, key, 1)
				if err == nil {
					_, err = db.Get(call, "a/counter0")
				}
				if cancel(); err != nil || sum != n {
					c.T.Errorf("caller %d: addition %d gave %d, %v", i, n, sum, err)
					return
				}
				time.Sleep(40 * time.Millisecond)
			}
		})
		workers.Go(func() {
			for e, err := range db.Watch(ctx, kv.Prefix(key)) {
				if ctx.Err() == nil && (err != nil || e.Kind == kv.EventReset) {
					c.T.Errorf("caller %d: the watch gave %v, %v", i, e, err)
				}
			}
		})
		c.Advance(10 * time.Millisecond)
	}
	return func() { cancel(); workers.Wait() }
}

func TestASecretIsRotatedUnderLoadWithOneMemberDown(t *testing.T) {
	for _, through := range []string{"member", "thin client", "visitor"} {
		t.Run(through, func(t *testing.T) {
			old, next := kv.NewSecret(), kv.NewSecret()
			var onDisk atomic.Value
			onDisk.Store(old)
			story.Run(t, story.Options{Nodes: 3, Config: func(_ int, c *kv.Config) { c.Secret = onDisk.Load().(string) }}, func(c *story.Cluster) {
				must := opened(c)
				named, plain := createToken(c, "app", kv.ReadWrite, "a/"), credential{token: tokenOf(c.T, old, kv.ReadWrite)}
				withOld := map[string]*kv.DB{
					"thin client": must(dialAs(c, credential{secret: old}, true)), "visitor": must(visitAs(c, credential{secret: old})),
					"plain token": must(dialAs(c, plain, false)), "plain token's visitor": must(visitAs(c, plain)),
				}
				rotator := withOld[through]
				if delete(withOld, through); rotator == nil {
					rotator = c.DB(1)
				}
				busy := []*kv.DB{c.DB(0), c.DB(1), rotator, must(dialAs(c, named, false)), must(dialAs(c, named, true)), must(visitAs(c, named))}
				c.Crash(2)
				c.Advance(5 * time.Second)

				stop := keepBusy(c, busy)
				c.Advance(time.Second)
				c.Must(rotator.RotateSecret(c.Context(), next))
				c.Must(rotator.RotateSecret(c.Context(), next))
				if c.DB(0).HasSecret(old) || c.DB(1).HasSecret(old) || !c.DB(0).HasSecret(next) {
					c.T.Error("a member still has the old secret")
				}
				c.Advance(2 * time.Second)
				for _, db := range withOld {
					c.WantGetError(db, "a/counter0", kv.ErrDenied)
				}
				stop()
				for _, as := range []credential{{secret: old}, plain} {
					_, err := dialAs(c, as, false)
					wantErr(c.T, err, kv.ErrDenied)
				}
				wantErr(c.T, rotator.RotateSecret(c.Context(), old), kv.ErrInvalid)

				// One member has missed the change, and the other has it in its directory.
				wantErr(c.T, c.Restart(c.Context(), 2), kv.ErrDenied)
				c.Must(c.Stop(1))
				wantErr(c.T, c.Restart(c.Context(), 1), kv.ErrDenied)
				onDisk.Store(next)
				c.Revive(1, 2)
				for _, as := range []credential{named, {secret: next}, {token: tokenOf(c.T, next, kv.ReadWrite)}} {
					c.Put(c.Client("late", kv.DialConfig{Addrs: c.Addrs()[2:], Secret: as.secret, Token: as.token}), "a/k", "v")
				}
				wantNowhere(c, old, next, named.token)
			})
		})
	}
}

// wantNowhere requires that no log and no file of the first member holds any of the credentials.
func wantNowhere(c *story.Cluster, credentials ...string) {
	stored := c.Logs()
	eachEntry(c.T, c.Dir(0), func(path string, info fs.FileInfo) {
		if !info.IsDir() {
			data, err := os.ReadFile(path)
			c.Must(err)
			stored += string(data)
		}
	})
	for _, text := range credentials {
		if strings.Contains(stored, text[12:40]) {
			c.T.Errorf("%s is stored or logged", text)
		}
	}
}

func TestARotationThatWouldLockOutAMajorityChangesNothing(t *testing.T) {
	old, next := kv.NewSecret(), kv.NewSecret()
	secret := old
	story.Run(t, story.Options{Nodes: 3, Config: func(_ int, c *kv.Config) { c.Secret = secret }}, func(c *story.Cluster) {
		t := c.T
		c.Crash(1, 2)
		wantErr(t, c.DB(0).RotateSecret(c.Context(), next), kv.ErrUnavailable)
		if c.DB(0).HasSecret(next) {
			t.Error("the member accepts the secret of the failed attempt")
		}
		c.Revive(1, 2)
		c.Put(opened(c)(dialAs(c, credential{secret: old}, false)), "k", "v")

		abandoned := next
		secret = kv.NewSecret()
		c.Must(c.DB(2).RotateSecret(c.Context(), secret))
		for _, db := range c.Running() {
			if db.HasSecret(abandoned) || db.HasSecret(old) || !db.HasSecret(secret) {
				t.Error("a member has the wrong secrets")
			}
		}
	})
}

func TestTheSecretOfAFailedRotationIsWithdrawn(t *testing.T) {
	old, next := kv.NewSecret(), kv.NewSecret()
	secret := old
	story.Run(t, story.Options{Nodes: 3, Config: func(_ int, c *kv.Config) { c.Secret = secret }}, func(c *story.Cluster) {
		t := c.T
		c.Crash(2) // A rotation waits for this member, after the others have taken the secret.
		c.Advance(5 * time.Second)
		ctx, cancel := context.WithTimeout(c.Context(), time.Second)
		defer cancel()
		if err := c.DB(0).RotateSecret(ctx, next); err == nil || !c.DB(1).HasSecret(next) {
			t.Fatalf("the rotation was not cut short after its offer: %v", err)
		}
		early := opened(c)(dialAs(c, credential{secret: next}, false))
		c.Advance(40 * time.Second)
		if c.DB(0).HasSecret(next) || c.DB(1).HasSecret(next) {
			t.Error("a member still has the secret")
		}
		c.WantGetError(early, "k", kv.ErrDenied)
		_, err := c.DB(1).Authorize(tokenOf(t, next, kv.ReadWrite))
		wantErr(t, err, kv.ErrDenied)
		c.Put(opened(c)(dialAs(c, credential{secret: old}, false)), "k", "v")

		secret = next
		c.Must(c.DB(1).RotateSecret(c.Context(), next))
		c.WantValue(opened(c)(dialAs(c, credential{secret: next}, false)), "k", "v")
	})
}

func TestOfTwoRotationsAtOnceEveryMemberFollowsTheSame(t *testing.T) {
	secret := kv.NewSecret()
	story.Run(t, story.Options{Nodes: 3, Config: func(_ int, c *kv.Config) { c.Secret = secret }}, func(c *story.Cluster) {
		t := c.T
		var rotations sync.WaitGroup
		secrets, errs := []string{kv.NewSecret(), kv.NewSecret()}, make([]error, 2)
		for i := range secrets {
			rotations.Go(func() { errs[i] = c.DB(i).RotateSecret(c.Context(), secrets[i]) })
		}
		rotations.Wait()
		if (errs[0] == nil) == (errs[1] == nil) {
			t.Fatalf("the rotations gave %v", errs)
		}
		for i, err := range errs {
			if err == nil {
				secret = secrets[i]
			}
			for node := range c.Len() {
				if db := c.DB(node); db.Err() != nil || db.HasSecret(secrets[i]) != (err == nil) {
					t.Errorf("member %d does not follow the rotation that gave %v: %v", node, err, db.Err())
				}
			}
		}
	})
}

func TestAMemberThatWasCutOffDuringARotationIsKeptOutUntilItHasTheSecret(t *testing.T) {
	secret := kv.NewSecret()
	story.Run(t, story.Options{Nodes: 3, Config: func(_ int, c *kv.Config) { c.Secret = secret }}, func(c *story.Cluster) {
		t := c.T
		c.Isolate(0)
		c.Advance(5 * time.Second)
		secret = kv.NewSecret()
		c.Must(c.DB(1).RotateSecret(c.Context(), secret))
		c.Heal()
		c.Advance(2 * time.Second)
		c.Put(opened(c)(dialAs(c, credential{secret: secret}, false)), "k", "v") // Its first address refuses it.
		c.WantGetError(c.DB(0), "k", kv.ErrUnavailable)
		if !strings.Contains(c.Logs(), "start the one that missed it with the new secret") {
			t.Error("no log says what to do")
		}
		c.Must(c.Stop(0))
		c.Revive(0)
		c.WantValue(c.DB(0), "k", "v")
	})
}
