package workload

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/history"
)

const (
	markPrefix, marks = "mark/", 6
	// The tokens move between slots, one to a slot, so their number never changes.
	slotPrefix, slots, tokens = "slot/", 8, 3
)

func init() { register("snapshot", startSnapshots) }

// startSnapshots has clients scan the bank and some counters, and count tokens that others move.
func startSnapshots(ctx context.Context, l *Load) (func(context.Context) error, error) {
	var ops []kv.Op
	for i := range tokens {
		ops = append(ops, kv.PutOp(slotKey(i), nil))
	}
	for i := range l.options.Ballast {
		ops = append(ops, kv.PutOp(fmt.Sprintf("%s/%d", markKey(i%marks), i), []byte("0")))
	}
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	if _, err := l.options.Endpoints()[0].DB.Batch(ctx, ops); err != nil {
		return nil, err
	}
	l.spawn(1, (*client).mark)
	reads := []func(*client, context.Context) error{(*client).scanMarks, (*client).scanMarks, (*client).scanBank, (*client).countTokens}
	l.spawn(2, func(c *client, ctx context.Context) {
		c.repeat(ctx, 150*time.Millisecond, 600*time.Millisecond, func(ctx context.Context) {
			_ = Pick(c.Dice, reads)(c, ctx) // It is in the journal.
		})
	})
	return l.atEveryEndpoint(func(c *client, ctx context.Context) error {
		return errors.Join(c.scanMarks(ctx), c.scanBank(ctx), c.countTokens(ctx))
	}), nil
}

func markKey(i int) string { return markPrefix + strconv.Itoa(i) }

func slotKey(i int) string { return slotPrefix + strconv.Itoa(i) }

// mark is a burst of adds, in runs that are close enough for a scan to fall between two of them.
func (c *client) mark(ctx context.Context) {
	c.repeat(ctx, 60*time.Millisecond, 400*time.Millisecond, func(ctx context.Context) {
		for range 3 {
			m := history.Mark{Key: markKey(c.IntN(marks)), Call: c.journal.now()}
			var err error
			m.Sum, err = c.endpoint.DB.Add(ctx, m.Key, 1)
			if m.Return = c.journal.now(); c.journal.writeOutcome(ctx, err) != history.Done {
				return
			}
			c.journal.record(func(h *history.History) { h.Marks = append(h.Marks, m) })
		}
		c.journal.writeOutcome(ctx, c.moveToken(ctx))
	})
}

func (c *client) moveToken(ctx context.Context) error {
	keys := []string{slotKey(c.IntN(slots)), slotKey(c.IntN(slots))}
	return c.endpoint.DB.Update(ctx, func(tx *kv.Tx) error {
		cells, err := tx.GetMany(keys)
		if err != nil || cells[0].Version == 0 || cells[1].Version != 0 {
			return err
		}
		return errors.Join(tx.Delete(keys[0]), tx.Put(keys[1], nil))
	})
}

// scanNumbers scans a prefix in either order, and sometimes dawdles after the first row.
func (c *client) scanNumbers(ctx context.Context, prefix string) (s history.Snapshot, err error) {
	s = history.Snapshot{Via: c.endpoint.Name, Call: c.journal.now(), Sums: map[string]int64{}}
	var opts []kv.ScanOption
	if c.IntN(2) == 0 {
		opts = append(opts, kv.Reverse())
	}
	last := ""
	for cell, failure := range c.endpoint.DB.Scan(ctx, kv.Prefix(prefix), opts...) {
		if err = failure; err != nil {
			break
		}
		if last == "" {
			s.FirstRow = c.journal.now()
			Sleep(ctx, Pick(c.Dice, []time.Duration{0, 150 * time.Millisecond}))
		} else if cell.Key == last || (cell.Key < last) != (opts != nil) {
			c.journal.Violate(history.Violation{Check: "scan order", Key: cell.Key, Detail: "it came after " + last})
		}
		n, bad := strconv.ParseInt(string(cell.Value), 10, 64)
		if last, err = cell.Key, bad; err != nil {
			break
		}
		if n != 0 {
			s.Sums[cell.Key] = n
		}
	}
	if last == "" {
		s.FirstRow = c.journal.now()
	}
	c.journal.outcome(1, err)
	return s, err
}

func (c *client) scanMarks(ctx context.Context) error {
	s, err := c.scanNumbers(ctx, markPrefix)
	if err == nil {
		c.journal.record(func(h *history.History) { h.Snapshots = append(h.Snapshots, s) })
	}
	return err
}

func (c *client) scanBank(ctx context.Context) error {
	s, err := c.scanNumbers(ctx, "account/")
	if err != nil {
		return err
	}
	a := history.Audit{Via: s.Via, At: s.Call}
	for i := range accounts {
		a.Balances = append(a.Balances, s.Sums[accountKey(i)])
	}
	c.journal.record(func(h *history.History) { h.Audits = append(h.Audits, a) })
	return nil
}

func (c *client) countTokens(ctx context.Context) error {
	n, err := c.endpoint.DB.Count(ctx, kv.Prefix(slotPrefix))
	if c.journal.outcome(1, err) == history.Done && n != tokens {
		detail := fmt.Sprintf("at %v a count via %s found %d tokens, not %d", c.journal.now(), c.endpoint.Name, n, tokens)
		c.journal.Violate(history.Violation{Check: "count", Detail: detail})
	}
	return err
}
