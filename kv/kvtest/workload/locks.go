package workload

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/history"
)

func init() { register("lock", startLock) }

const lockKey, guardedKey = "mutex", "guarded"

// holders are the clients that take one lock in turn. Each writes its token to another key,
// guarded by the lock, and goes on trying to do so after it has lost the lock.
type holders struct {
	mu     sync.Mutex
	latest *kv.Lock // The one with the highest token.
}

func startLock(_ context.Context, l *Load) (func(context.Context) error, error) {
	h := new(holders)
	l.spawn(3, func(c *client, ctx context.Context) {
		c.patient = true
		c.repeat(ctx, 20*time.Millisecond, 0, func(ctx context.Context) {
			_ = h.hold(c, ctx, 3) // The journal has the error.
		})
	})
	return l.atEveryEndpoint(func(c *client, ctx context.Context) error { return h.hold(c, ctx, 0) }), nil
}

// hold takes the lock, and makes some guarded writes, each of which pauses before it commits.
func (h *holders) hold(c *client, ctx context.Context, writes int) error {
	h.mu.Lock()
	earlier := h.latest
	h.mu.Unlock()
	db := c.endpoint.DB
	lock, err := db.Lock(ctx, lockKey, kv.LockTTL(Pick(c.Dice, []time.Duration{400 * time.Millisecond, 2 * time.Second})))
	if c.journal.outcome(1, err) != history.Done {
		return err
	}
	violate := func(format string, other kv.Version) {
		detail := fmt.Sprintf("at %v the holder of token %d via %s ", c.journal.now(), lock.Token(), c.endpoint.Name)
		c.journal.Violate(history.Violation{Check: "lock", Key: lockKey, Detail: detail + fmt.Sprintf(format, other)})
	}
	if earlier != nil && earlier.Token() >= lock.Token() {
		violate("came after that of %d", earlier.Token())
	}
	h.mu.Lock()
	if h.latest == nil || h.latest.Token() < lock.Token() {
		if h.latest != nil && h.latest.Context().Err() == nil {
			violate("began while the context of %d had not ended", h.latest.Token())
		}
		h.latest = lock
	}
	h.mu.Unlock()

	for range writes {
		var before kv.Version
		err := db.Update(ctx, func(tx *kv.Tx) error {
			if err := tx.Holding(lock); err != nil {
				return err
			}
			Sleep(ctx, c.Between(0, 200*time.Millisecond))
			last, err := readNumbers(tx, []string{guardedKey})
			if before = kv.Version(last[0]); err != nil {
				return err
			}
			return tx.Put(guardedKey, strconv.AppendUint(nil, uint64(lock.Token()), 10))
		})
		if c.journal.writeOutcome(ctx, err) == history.Done && before > lock.Token() {
			violate("wrote after that of %d", before)
		}
	}
	err = lock.Unlock(ctx)
	c.journal.outcome(1, err)
	return err
}
