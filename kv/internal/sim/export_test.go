package sim

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/story"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

// exportKeysVar picks the size of the export.
const exportKeysVar = "POGOKV_EXPORT_KEYS"

// A ledger is many accounts that add up to zero. Each value is a balance and some padding.
type ledger struct{ accounts, valueBytes int }

func (l ledger) key(i int) string { return fmt.Sprintf("row/%08d", i) }

func balance(value []byte) int64 { return int64(binary.BigEndian.Uint64(value)) }

func (l ledger) fill(c *story.Cluster) {
	var ops []kv.Op
	for i, zero := 0, make([]byte, l.valueBytes); i < l.accounts; i++ {
		if ops = append(ops, kv.PutOp(l.key(i), zero)); len(ops) == 2000 || i == l.accounts-1 {
			_, err := c.DB(0).Batch(c.Context(), ops)
			c.Must(err)
			ops = ops[:0]
		}
	}
}

func (l ledger) transfer(ctx context.Context, db *kv.DB) error {
	from := rand.N(l.accounts / 2)
	return db.Update(ctx, func(tx *kv.Tx) error {
		cells, err := tx.GetMany([]string{l.key(from), l.key(l.accounts - 1 - from)})
		for i := 0; i < len(cells) && err == nil; i++ {
			binary.BigEndian.PutUint64(cells[i].Value, uint64(balance(cells[i].Value)+int64(2*i-1)))
			err = tx.Put(cells[i].Key, cells[i].Value)
		}
		return err
	})
}

// liveHeap is that of the reader and all nodes together.
func liveHeap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestAnExportUnderTransfersOutlivesAKeeperInLittleMemory(t *testing.T) {
	// However few the keys, their values are more than the memory that the export may take.
	const leastBytes, allowedBytes = 40 << 20, 20 << 20
	accounts := int(number(t, exportKeysVar, 20_000))
	l := ledger{accounts, max(leastBytes/accounts, 16)}
	inStillCluster(t, story.Options{}, func(t *testing.T, c *story.Cluster) {
		l.fill(c)
		c.Advance(10 * time.Second)
		victim := c.KeeperOf(l.key(0))
		db := c.DB((victim + 1) % 3)
		reader := c.Client("reader", kv.DialConfig{Addrs: []string{c.Addr(victim), c.Addr((victim + 2) % 3)}})
		tellers := workload.NewGroup(t.Context())
		defer tellers.Stop()
		for range 4 {
			tellers.Go(func() {
				for workload.Sleep(tellers.Ctx, 20*time.Millisecond) {
					if err := l.transfer(t.Context(), db); err != nil && !errors.Is(err, kv.ErrConflict) {
						t.Error(err)
					}
				}
			})
		}
		probe := startAdders(c, db, "row/probe")
		defer probe.Stop()
		c.Advance(time.Second)
		_, usual := probe.slowerThan(0)

		rows, total, before := 0, int64(0), liveHeap()
		for cell, err := range reader.Scan(t.Context(), kv.Prefix("row/")) {
			if c.Must(err); cell.Key == "row/probe" {
				continue
			}
			if rows, total = rows+1, total+balance(cell.Value); rows%(accounts/8) != 0 {
				continue
			}
			c.Advance(100 * time.Millisecond)
			if grown := liveHeap() - before; grown > allowedBytes {
				t.Errorf("after %d rows, the heap has grown by %d MiB", rows, grown>>20)
			}
			if rows == accounts/8*4 {
				if n, slowest := probe.slowerThan(usual + scanRoundTrip/2); n > 1 || slowest > usual+6*scanRoundTrip {
					t.Errorf("a writer paused %d times, for up to %v; an add takes %v", n, slowest, usual)
				}
				c.Crash(victim)
			}
		}
		if rows != accounts || total != 0 {
			t.Errorf("%d of %d rows add up to %d", rows, accounts, total)
		}
	})
}
