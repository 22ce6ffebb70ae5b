package chaos

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pogokv/pogokv/bench/chaos/internal/history"
)

// settle examines a healed cluster whose load has stopped.
func settle(ctx context.Context, cl *cluster, l *load) error {
	l.journal.tell("reading everything back")
	sleep(ctx, longestLife)
	c := l.newClient()
	for _, c.door = range cl.allDoors() {
		if err := eventually(ctx, "service", c.readBack); err != nil {
			return err
		}
	}
	for _, d := range cl.memberDoors() {
		cl.count(ctx, d)
	}
	if err := eventually(ctx, "watch", c.compareMirrors); err != nil {
		return err
	}
	l.journal.tell("checking the replicas")
	// Locks and tombstones take a moment to clear, but no other problem goes away.
	return eventually(ctx, "kv check", func(ctx context.Context) error {
		report, err := cl.memberDoors()[0].db.Check(ctx)
		if err == nil && (len(report.Problems) > 0 || report.Locks > 0) {
			return fmt.Errorf("%d locks: %s", report.Locks, strings.Join(report.Problems, " "))
		}
		return err
	})
}

// readBack reads every register and account through the client's door, and has
// each teller's count looked at by one more transfer.
func (c *client) readBack(ctx context.Context) error {
	keys := make([]string, c.keys.count())
	for i := range keys {
		keys[i] = registerKey(i)
	}
	op := c.begin(history.Final)
	cells, err := c.door.db.GetMany(ctx, keys)
	if c.journal.outcome(len(keys), err) == history.Done {
		c.recordReads(op, keys, cells)
	}
	for teller := writers; teller < writers+tellers && err == nil; teller++ {
		err = c.transfer(ctx, teller, 0, 1)
	}
	if err == nil {
		err = c.view(ctx)
	}
	if err != nil {
		return fmt.Errorf("via %s: %w", c.door.name, err)
	}
	return nil
}

// compareMirrors requires every watcher to have been told the latest of every key.
func (c *client) compareMirrors(ctx context.Context) error {
	cells, err := c.scanRegisters(ctx, 0, c.keys.count())
	if err != nil {
		return err
	}
	for _, m := range c.mirrors {
		err = errors.Join(err, m.compare(cells))
	}
	return err
}
