package kv_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
)

// halfDown returns a member and its thin client, with keys whose nests are up and
// keys whose nests are down.
func halfDown(t *testing.T) (dbs map[string]*kv.DB, up, down []string) {
	c := kvtest.New(t, kvtest.Options{Nodes: 2, Config: func(_ int, c *kv.Config) {
		c.Floor, c.Nests, c.DisablePlacement = 1, 4, true
	}})
	db := c.DB(0)
	eventually(t, func() error {
		up, down = nil, nil
		for i := range 32 {
			key := fmt.Sprint("n/", i)
			put(t, db, key, "0")
			switch at := where(t, db, key); {
			case len(at.Floor) != 1:
				return unless(false, at)
			case at.Floor[0] == c.Name(0):
				up = append(up, key)
			default:
				down = append(down, key)
			}
		}
		kept := keeps(t, db)
		return unless(kept[0] == 2 && kept[1] == 2 && len(up) > 0 && len(down) > 0, kept)
	})
	c.Kill(1)
	eventually(t, func() error {
		_, err := db.Put(briefly(t), down[0], nil)
		return unless(errors.Is(err, kv.ErrUnavailable), err)
	})
	return map[string]*kv.DB{"member": db, "client": dialAddrs(t, c.Addr(0))}, up, down
}

func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func adds(keys ...string) (ops []kv.Op) {
	for _, key := range keys {
		ops = append(ops, kv.AddOp(key, 1))
	}
	return ops
}

func TestBatchIsUnavailableOnlyIfNothingWasApplied(t *testing.T) {
	t.Parallel()
	dbs, up, down := halfDown(t)
	for kind, db := range dbs {
		// A slow machine may leave any write in doubt, which is a true answer too.
		eventually(t, func() error {
			results, err := db.Batch(briefly(t), adds(down[0], up[0]))
			if results[1].Err == nil && (errors.Is(err, kv.ErrUnavailable) || !errors.Is(err, kv.ErrUnknownOutcome)) {
				t.Errorf("%s: a batch that was half applied gave %v", kind, err)
			}
			return unless(errors.Is(results[0].Err, kv.ErrUnavailable) && results[1].Err == nil, results)
		})
		eventually(t, func() error {
			_, err := db.Batch(briefly(t), append([]kv.Op{kv.PutOp(up[0], nil, kv.IfAbsent())}, adds(down...)...))
			return unless(errors.Is(err, kv.ErrUnavailable) && errors.Is(err, kv.ErrConditionFailed), err)
		})
	}
}
