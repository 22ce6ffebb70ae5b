package story

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/cluster"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

// Context bounds one step of a story.
func (c *Cluster) Context() context.Context {
	ctx, cancel := context.WithTimeout(c.T.Context(), workload.Patience)
	c.T.Cleanup(cancel)
	return ctx
}

// Must ends the test if err is not nil.
func (c *Cluster) Must(err error) {
	c.T.Helper()
	if err != nil {
		c.T.Fatal(err)
	}
}

// Advance lets d of fake time pass.
func (c *Cluster) Advance(d time.Duration) { time.Sleep(d) }

// Eventually calls try ten times a second until it succeeds, for at most a minute.
func (c *Cluster) Eventually(try func() error) {
	c.T.Helper()
	c.Must(workload.Eventually(c.T.Context(), "story", func(context.Context) error { return try() }))
}

// Put writes value at key through db.
func (c *Cluster) Put(db *kv.DB, key, value string, opts ...kv.WriteOption) kv.Version {
	c.T.Helper()
	version, err := db.Put(c.Context(), key, []byte(value), opts...)
	c.Must(err)
	return version
}

// WantValue requires db to read want at key.
func (c *Cluster) WantValue(db *kv.DB, key, want string) {
	c.T.Helper()
	if got, err := db.Get(c.Context(), key); err != nil || string(got.Value) != want {
		c.T.Fatalf("Get(%q) = %.40q, %v; want %.40q", key, got.Value, err, want)
	}
}

// WantGetError requires a read of key through db to fail with want.
func (c *Cluster) WantGetError(db *kv.DB, key string, want error) {
	c.T.Helper()
	if got, err := db.Get(c.Context(), key); !errors.Is(err, want) {
		c.T.Fatalf("Get(%q) = %.40q, %v; want the error %q", key, got.Value, err, want)
	}
}

// Running returns the members that have not stopped.
func (c *Cluster) Running() (dbs []*kv.DB) {
	for i := range c.Len() {
		if db := c.DB(i); db != nil && db.Err() == nil {
			dbs = append(dbs, db)
		}
	}
	return dbs
}

// Where asks the first running member where key is.
func (c *Cluster) Where(key string) kv.Location {
	c.T.Helper()
	at, err := c.Running()[0].Where(c.Context(), key)
	c.Must(err)
	return at
}

// KeeperOf returns the member that keeps key.
func (c *Cluster) KeeperOf(key string) int {
	c.T.Helper()
	return c.Index(c.Where(key).Keeper)
}

// HolderOf has a member that does not keep key read it until it holds a copy, and
// returns that member.
func (c *Cluster) HolderOf(key string) (holder int) {
	c.T.Helper()
	c.Eventually(func() error {
		holder = (c.KeeperOf(key) + 1) % c.Len()
		_, err := c.DB(holder).Get(c.Context(), key)
		if at := c.Where(key); err == nil && !slices.Contains(at.Copies, c.Name(holder)) {
			err = fmt.Errorf("%s has no copy: %+v", c.Name(holder), at)
		}
		return err
	})
	return holder
}

// WantSound heals the network, starts the stopped members that were not removed,
// and waits until the database's own check finds nothing: replicas agree, each
// cell lives in one nest, the floor holds, and no lock is left.
func (c *Cluster) WantSound() {
	c.T.Helper()
	c.Heal()
	errs, ctx := make(chan error), c.Context()
	for i := range c.Len() {
		go func() {
			if db := c.DB(i); db != nil && db.Err() == nil {
				errs <- nil
				return
			}
			c.Kill(i)
			errs <- c.Restart(ctx, i)
		}()
	}
	var failed error
	for range c.Len() {
		if err := <-errs; !errors.Is(err, cluster.ErrRemoved) {
			failed = errors.Join(failed, err)
		}
	}
	c.Must(failed)
	c.Must(workload.AwaitCleanCheck(c.T.Context(), c.Running()[0]))
}
