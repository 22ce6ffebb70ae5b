package cluster

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// A member can tell that its directory was copied, but not whether the original
// ran on afterwards. If it did, the copy lacks acknowledged writes, and its vote
// could elect a keeper that lacks them too. So a copy starts no Raft group until
//
//   - every group has a keeper that was elected without it, or
//   - every other member has compared their memories of its starts, and they have
//     had time to elect keepers among themselves.

const (
	// vetEvery is how often a copy asks the other members.
	vetEvery = 400 * time.Millisecond
	// electionTime covers an election, and a second one after a split vote.
	electionTime = 4 * time.Second
)

func logCreatedAt(dir string) int64 { return createdAt(filepath.Join(dir, logFolder)) }

// isCopyIn reports whether dir is not the directory in which r was written.
func (r *record) isCopyIn(dir string) bool {
	created := logCreatedAt(dir)
	return r.LogCreated != 0 && created != 0 && created != r.LogCreated
}

// vetCopy returns nil when a copied directory may take part in its cluster.
func (c *Cluster) vetCopy(ctx context.Context) error {
	answered := map[ident.Node]bool{c.self: true}
	var lastMissing, reminded time.Time
	for {
		led := c.askMembers(ctx, answered)
		var missing []string
		for _, m := range c.roster.Load().Members {
			if !answered[m.ID] {
				missing = append(missing, m.Name)
			}
		}
		if len(missing) > 0 || lastMissing.IsZero() {
			lastMissing = time.Now()
		}
		if err := c.Err(); err != nil || led || time.Since(lastMissing) > electionTime {
			return err
		}
		awaited := "the others to elect keepers"
		if len(missing) > 0 {
			awaited = strings.Join(missing, ", ") + " to confirm that it is not an old one; if they are lost for good, run `kv recover --force` on the members that are left"
		}
		if time.Since(reminded) > remindEvery {
			reminded = time.Now()
			c.log.Warn("this directory is a copy, and may lack writes", "waiting for", awaited)
		}
		if !pause(ctx, vetEvery, nil) {
			return fault.Unavailable(fmt.Errorf("%s is a copy, and waits for %s: %w", c.opts.Dir, awaited, context.Cause(ctx)))
		}
	}
}

// askMembers probes every address at which a member may be, and adds those that
// accept this node to answered. It reports whether every group has a keeper.
func (c *Cluster) askMembers(ctx context.Context, answered map[ident.Node]bool) (led bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	list := c.joinList()
	for _, addr := range c.wanted() {
		list.entries = append(slices.Clip(list.entries), addr)
	}
	var mu sync.Mutex
	list.each(ctx, func(addr string) {
		conn, id, _ := c.greet(ctx, addr)
		if conn == nil {
			return
		}
		defer hangUp(conn)
		ctx, stop := context.WithTimeout(ctx, probeTimeout)
		defer stop()
		reply, err := call[standing](ctx, conn, kindProbe, nil)
		if err != nil {
			return
		}
		c.mu.Lock()
		c.adoptLocked(reply.Roster)
		c.learnContactsLocked(reply.Contacts)
		c.mu.Unlock()
		mu.Lock()
		defer mu.Unlock()
		if answered[id] = true; reply.AllLed {
			led = true
			cancel()
		}
	})
	return led
}

// noteOriginal records the directory as the one in which this member runs. A
// node with no port is alone, and has no need to.
func (c *Cluster) noteOriginal() error {
	created := logCreatedAt(c.opts.Dir)
	c.mu.Lock()
	known := c.rec.LogCreated == created && !c.rec.Unvetted
	c.rec.LogCreated, c.rec.Unvetted = created, false
	c.mu.Unlock()
	if known || c.opts.Listener == nil {
		return nil
	}
	return c.save()
}
