package main

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/bench"
	"github.com/pogokv/pogokv/bench/load"
)

// spinBatch is how many calls go between two readings of the clock, each of which
// takes about as long as a call.
const spinBatch = 1000

func planHotGet(l *lab) (plan, error) {
	p := plan{
		title: "An embedded get of one hot key, " + describe(l.load),
		notes: []string{
			"PogoKV returns a copy of the value. bbolt does View and Get, and makes no copy.",
			"PogoKV has 3 nodes in this process, and the allocations include those of their heartbeats.",
		},
	}
	for _, readers := range slices.Compact([]int{1, runtime.GOMAXPROCS(0)}) {
		entrants := []entrant{
			{name: "PogoKV, keeper", measure: func(t *turn) ([]figure, error) { return hotGet(t, readers, true) }},
			{name: "PogoKV, holder", measure: func(t *turn) ([]figure, error) { return hotGet(t, readers, false) }},
		}
		p.contests = append(p.contests, contest{fmt.Sprint("goroutines: ", readers), append(entrants, l.enter(func(t *turn, s store) ([]figure, error) {
			conns, err := s.start(t, 1, 0)
			if err == nil {
				err = load.Fill(t.ctx, conns, t.load)
			}
			if err != nil {
				return nil, err
			}
			file, key := conns[0].(boltFile), []byte(load.Key(t.load.Prefix, 0))
			return t.spin(readers, func() error { return file.view(key, func([]byte) {}) })
		}, bolt())...)})
	}
	return p, nil
}

func hotGet(t *turn, readers int, atKeeper bool) ([]figure, error) {
	nodes, err := bench.Cluster{Nodes: 3}.Start(t.ctx, nil)
	if err != nil {
		return nil, err
	}
	t.closeAtEnd(nodes)
	conns, _ := bench.Embedded(nodes)
	if err := load.Fill(t.ctx, conns, t.load); err != nil {
		return nil, err
	}
	key := load.Key(t.load.Prefix, 0)
	where, err := nodes.DB(0).Where(t.ctx, key)
	if err != nil {
		return nil, err
	}
	reader := nodes.Index(where.Keeper)
	if reader < 0 {
		return nil, errors.New("the key has no keeper")
	} else if !atKeeper {
		reader = (reader + 1) % nodes.Len()
	}
	db := nodes.DB(reader)
	figures, err := t.spin(readers, func() error {
		_, err := db.Get(t.ctx, key)
		return err
	})
	stats := db.Stats()
	return append(figures, figure{"local reads", percent, 100 * float64(stats.LocalReads) / float64(max(stats.Reads, 1))}), err
}

// spin repeats call on several goroutines, for the warm-up and then the duration.
func (t *turn) spin(goroutines int, call func() error) ([]figure, error) {
	repeat := func(d time.Duration) (calls float64, took time.Duration) {
		var batches atomic.Int64
		var wg sync.WaitGroup
		start := time.Now()
		for range goroutines {
			wg.Go(func() {
				for more := true; more; more = time.Since(start) < d && t.ctx.Err() == nil {
					for range spinBatch {
						if err := call(); err != nil {
							t.fail(err)
							return
						}
					}
					batches.Add(1)
				}
			})
		}
		wg.Wait()
		return float64(spinBatch * max(batches.Load(), 1)), time.Since(start)
	}
	repeat(t.load.WarmUp)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	calls, took := repeat(t.load.Duration)
	runtime.ReadMemStats(&after)
	return []figure{
		{throughput, perSecond, calls / took.Seconds()},
		{"mean", micros, load.InMicros(took) * float64(goroutines) / calls},
		{"allocations a get", number, float64(after.Mallocs-before.Mallocs) / calls},
	}, t.ctx.Err()
}
