package sim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

// A steadyLoad makes calls that must all succeed, through any running member.
type steadyLoad struct {
	*story.Cluster
	clients   *workload.Group
	rows, sum int64 // The rows that scans must list, and what the counter must be.
}

func row(i int64) string { return fmt.Sprintf("row/%05d", i) }

func startSteadyLoad(c *story.Cluster, rows int64) *steadyLoad {
	l := &steadyLoad{Cluster: c, clients: workload.NewGroup(c.T.Context()), rows: rows}
	var ops []kv.Op
	for i := range rows {
		ops = append(ops, kv.PutOp(row(i), []byte("0")))
	}
	_, err := c.DB(0).Batch(c.Context(), ops)
	c.Must(err)
	l.repeat(50*time.Millisecond, l.count)
	l.repeat(100*time.Millisecond, l.transfer)
	l.repeat(500*time.Millisecond, l.scan)
	return l
}

func (l *steadyLoad) repeat(pause time.Duration, call func(context.Context, *kv.DB) error) {
	l.clients.Go(func() {
		for workload.Sleep(l.clients.Ctx, pause) {
			running := l.Running()
			ctx, cancel := context.WithTimeout(l.T.Context(), 5*time.Second)
			err := call(ctx, running[rand.N(len(running))])
			if cancel(); err != nil {
				l.T.Errorf("among %d members: %v", len(running), err)
				return
			}
		}
	})
}

func (l *steadyLoad) count(ctx context.Context, db *kv.DB) error {
	l.sum++
	sum, err := db.Add(ctx, "sum", 1)
	if err == nil && sum != l.sum {
		return fmt.Errorf("the counter is %d after %d adds", sum, l.sum)
	}
	return err
}

// transfer keeps the sum of the rows at zero.
func (l *steadyLoad) transfer(ctx context.Context, db *kv.DB) error {
	from := rand.N(l.rows)
	return db.Update(ctx, func(tx *kv.Tx) error {
		add := func(key string, delta int) error {
			c, err := tx.Get(key)
			if err != nil {
				return err
			}
			n, err := strconv.Atoi(string(c.Value))
			return errors.Join(err, tx.Put(key, []byte(strconv.Itoa(n+delta))))
		}
		return errors.Join(add(row(from), -1), add(row((from+7)%l.rows), +1))
	})
}

func (l *steadyLoad) scan(ctx context.Context, db *kv.DB) error {
	_, err := l.total(ctx, db)
	return err
}

// total requires each row once, and adds them up.
func (l *steadyLoad) total(ctx context.Context, db *kv.DB) (total int, err error) {
	var next int64
	for c, err := range db.Scan(ctx, kv.Prefix("row/")) {
		if err != nil {
			return 0, err
		}
		n, err := strconv.Atoi(string(c.Value))
		if err != nil || c.Key != row(next) {
			return 0, fmt.Errorf("a scan gave %s=%s for %s", c.Key, c.Value, row(next))
		}
		total, next = total+n, next+1
	}
	if next != l.rows {
		return 0, fmt.Errorf("a scan gave %d of %d rows", next, l.rows)
	}
	return total, nil
}

// growTo has members join one at a time under the load, and waits until all is even.
func (l *steadyLoad) growTo(members int) {
	for l.Len() < members && !l.T.Failed() {
		_, err := l.Add(l.Context())
		l.Must(err)
		l.Advance(200 * time.Millisecond)
	}
	l.Eventually(func() error {
		l.Advance(time.Second)
		return even(l.Context(), l.DB(0), members)
	})
	l.clients.Stop()
	l.wantWhole(l.DB(members - 1))
}

// even requires that every member leads a nest, and that none stores over 1.5 times the mean.
func even(ctx context.Context, db *kv.DB, members int) error {
	status, err := db.Status(ctx)
	if err != nil {
		return err
	}
	var cells int
	for _, n := range status.Nodes {
		cells += n.Cells
	}
	for _, n := range status.Nodes {
		if n.Keeps == 0 || 2*n.Cells*members > 3*cells {
			return fmt.Errorf("%s keeps %d of %d nests, and stores %d of %d cells", n.Name, n.Keeps, status.Nests, n.Cells, cells)
		}
	}
	return workload.Grown(status)
}

func smallBatches(_ int, h *kvtest.Hooks) { h.BatchRows = 64 }

func TestATransactionOfPrivateKeysComesToTakeOneRoundTrip(t *testing.T) {
	const roundTrip = 40 * time.Millisecond
	story.FakeTime(t, func(t *testing.T) {
		c := story.New(t, story.Options{Nodes: 5, Nests: 1, Network: kvtest.NewMemoryNetwork(roundTrip)})
		writers := workload.NewGroup(c.T.Context())
		took := make([]time.Duration, c.Len())
		keys := func(i int) (string, string) { return fmt.Sprint("left/", i), fmt.Sprint("right/", i) }
		c.Eventually(func() error {
			c.Advance(time.Second)
			if status, err := c.DB(0).Status(c.Context()); err != nil || status.Nests < c.Len() {
				return fmt.Errorf("there are %d nests (%w)", status.Nests, err)
			}
			return nil
		})
		for i := range c.Len() {
			left, right := keys(i)
			writers.Go(func() {
				for workload.Sleep(writers.Ctx, 100*time.Millisecond) {
					start := time.Now()
					err := c.DB(i).Update(c.Context(), func(tx *kv.Tx) error {
						return errors.Join(tx.Put(left, []byte("v")), tx.Put(right, []byte("v")))
					})
					if took[i] = time.Since(start); err != nil {
						c.T.Error(err)
					}
				}
			})
		}
		c.Advance(15 * time.Second)
		writers.Stop()
		for i := range c.Len() {
			left, right := keys(i)
			if a, b := c.Where(left), c.Where(right); a.Nest != b.Nest || a.Keeper != c.Name(i) || took[i] > roundTrip*3/2 {
				c.T.Errorf("a transaction of %s took %v, with its keys at %+v and %+v", c.Name(i), took[i], a, b)
			}
		}
	})
}
