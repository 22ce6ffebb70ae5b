package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/history"
)

func init() { register("delete range", startSweep) }

const sweptKeys = 6

// A sweep has one client put a set of keys together and delete their range, over and over,
// while another reads them. After a write whose outcome is unknown it goes on with a new set.
type sweep struct {
	set     atomic.Int64
	present int // How many keys the set has. Only the writer uses it.
}

func startSweep(_ context.Context, l *Load) (func(context.Context) error, error) {
	s := new(sweep)
	l.spawn(1, func(c *client, ctx context.Context) {
		c.patient = c.IntN(2) == 0
		c.repeat(ctx, 100*time.Millisecond, 600*time.Millisecond, func(ctx context.Context) {
			if c.IntN(3) == 0 {
				_ = s.deleteAll(c, ctx) // The journal has the error.
			} else {
				_ = s.putAll(c, ctx)
			}
		})
	})
	l.spawn(1, func(c *client, ctx context.Context) {
		c.repeat(ctx, 100*time.Millisecond, 400*time.Millisecond, func(ctx context.Context) { s.view(c, ctx) })
	})
	return l.atEveryEndpoint(func(c *client, ctx context.Context) error {
		return errors.Join(s.putAll(c, ctx), s.deleteAll(c, ctx))
	}), nil
}

func (s *sweep) keys() (prefix string, keys []string) {
	prefix = fmt.Sprintf("swept/%d/", s.set.Load())
	for i := range sweptKeys {
		keys = append(keys, fmt.Sprint(prefix, i))
	}
	return prefix, keys
}

func (c *client) violate(check, key, format string, args ...any) {
	detail := fmt.Sprintf("at %v via %s ", c.journal.now(), c.endpoint.Name) + fmt.Sprintf(format, args...)
	c.journal.Violate(history.Violation{Check: check, Key: key, Detail: detail})
}

// wrote reports whether a write was applied, which leaves so many keys present.
func (s *sweep) wrote(c *client, ctx context.Context, err error, present int) bool {
	switch c.journal.writeOutcome(ctx, err) {
	case history.Done:
		s.present = present
	case history.Unknown:
		s.present = 0
		s.set.Add(1)
	}
	return err == nil
}

func (s *sweep) putAll(c *client, ctx context.Context) error {
	_, keys := s.keys()
	err := c.endpoint.DB.Update(ctx, func(tx *kv.Tx) (err error) {
		for _, key := range keys {
			err = errors.Join(err, tx.Put(key, nil))
		}
		return err
	})
	s.wrote(c, ctx, err, sweptKeys)
	return err
}

func (s *sweep) deleteAll(c *client, ctx context.Context) error {
	prefix, keys := s.keys()
	want := s.present
	deleted, err := c.endpoint.DB.DeleteRange(ctx, kv.Prefix(prefix))
	if !s.wrote(c, ctx, err, 0) {
		return err
	}
	if deleted != want {
		c.violate("delete range", prefix, "it counted %d keys of %d", deleted, want)
	}
	other := Pick(c.Dice, c.options.Endpoints())
	if cells, err := other.DB.GetMany(ctx, keys); err == nil && slices.ContainsFunc(cells, isPresent) {
		c.violate("delete range", prefix, "it was acknowledged, and then %s read %v", other.Name, cells)
	}
	return nil
}

func isPresent(c kv.Cell) bool { return c.Version != 0 }

// view counts the keys by a scan, by reading each, or both in one transaction.
func (s *sweep) view(c *client, ctx context.Context) {
	prefix, keys := s.keys()
	how := c.IntN(3)
	var counts []int
	err := c.endpoint.DB.View(ctx, func(tx *kv.Tx) error {
		if counts = nil; how != 0 {
			cells, err := collect(tx.Scan(kv.Prefix(prefix)))
			if counts = append(counts, len(cells)); err != nil || how == 1 {
				return err
			}
		}
		cells, err := tx.GetMany(keys)
		counts = append(counts, len(slices.DeleteFunc(cells, func(c kv.Cell) bool { return !isPresent(c) })))
		return err
	})
	if c.journal.outcome(1, err) == history.Done && (counts[0]%sweptKeys != 0 || counts[0] != counts[len(counts)-1]) {
		c.violate("delete range", prefix, "one view found %v of %d keys that come and go together", counts, sweptKeys)
	}
}
