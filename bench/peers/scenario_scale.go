package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/pogokv/pogokv/bench"
	"github.com/pogokv/pogokv/bench/load"
	"github.com/pogokv/pogokv/kv/kvtest"
)

// probeRate is the gets a second that look for stalls while the writers run.
const probeRate = 1000

func planScale(l *lab) (plan, error) {
	c := contest{name: "one node"}
	for _, keys := range []int{l.manyKeys, l.manyKeys / 10} {
		c.entrants = append(c.entrants, entrant{name: load.Thousands(float64(keys)) + " keys", measure: func(t *turn) ([]figure, error) { return scale(t, keys) }})
	}
	return plan{
		title: fmt.Sprintf("Embedded, one node, values of %d bytes, %v of load after a warm-up of %v", l.load.ValueSize, l.load.Duration, l.load.WarmUp),
		notes: []string{
			fmt.Sprintf("%d writers put uniformly, which keeps flushes going, while %d gets a second are timed from when they were due.", l.load.Clients, probeRate),
			"The live heap is what a collection leaves. Its peak is the most of any from the end of the fill to the end of the load,",
			"and includes the clients' values and counters.",
			"The node rests for twice as long as the load, in which its write buffer drains.",
			"A restart lasts until the first get is answered, with the file still in the page cache.",
		},
		contests: []contest{c},
	}, nil
}

func scale(t *turn, keys int) ([]figure, error) {
	empty := liveHeap()
	nodes, err := kvtest.Start(t.ctx, kvtest.Options{Nodes: 1, Dir: t.data})
	if err != nil {
		return nil, err
	}
	t.closeAtEnd(nodes)
	writing := t.load
	writing.Keys, writing.Workload = keys, "W"
	conns, _ := bench.Embedded(nodes)
	start := time.Now()
	if err := load.Fill(t.ctx, conns, writing); err != nil {
		return nil, err
	}
	filling := time.Since(start)

	conns, writing.Keys = []load.Store{anyKey{conns[0], writing.Prefix, keys}}, 1
	reading := writing
	reading.Workload, reading.Clients, reading.Rate = "C", 1, probeRate
	stopWatching := watchHeap()
	var writes load.Result
	var writeErr error
	var wg sync.WaitGroup
	wg.Go(func() { writes, writeErr = t.run(conns, writing) })
	reads, err := t.run(conns, reading)
	wg.Wait()
	peakHeap := stopWatching() - empty
	if err != nil || writeErr != nil {
		return nil, errors.Join(err, writeErr)
	}
	time.Sleep(2 * writing.Duration)
	restingHeap := liveHeap() - empty
	// The restart after a kill is to have a log to apply again.
	if _, err := t.run(conns, writing); err != nil {
		return nil, err
	}

	restart := func() (float64, error) {
		start := time.Now()
		err := nodes.Restart(t.ctx, 0)
		if err == nil {
			_, err = nodes.DB(0).Get(t.ctx, load.Key(writing.Prefix, keys-1))
		}
		return load.InMicros(time.Since(start)), err
	}
	nodes.Kill(0)
	afterKill, err := restart()
	if err = errors.Join(err, nodes.Stop(0)); err != nil {
		return nil, err
	}
	afterClose, err := restart()
	return []figure{
		{"live Go heap at its peak", mebibytes, peakHeap}, {"live Go heap at rest", mebibytes, restingHeap},
		{"restart after a kill", micros, afterKill}, {"restart after Close", micros, afterClose},
		{"slowest get", micros, reads.Max}, {"p99 get", micros, reads.P99},
		{"puts a second", perSecond, writes.OpsPerSecond}, {"keys stored a second", perSecond, float64(keys) / filling.Seconds()},
		{failedCalls, number, float64(reads.Errors + writes.Errors)},
	}, err
}

// anyKey sends each call to a random one of so many keys. The generator would
// keep all their names, on the heap that is being measured.
type anyKey struct {
	store  load.Store
	prefix string
	keys   int
}

func (a anyKey) key() string { return load.Key(a.prefix, rand.N(a.keys)) }

func (a anyKey) Get(ctx context.Context, _ string) ([]byte, error) { return a.store.Get(ctx, a.key()) }

func (a anyKey) Put(ctx context.Context, _ string, value []byte) error {
	return a.store.Put(ctx, a.key(), value)
}

// markedHeap is what the latest collection left, in MiB.
func markedHeap() float64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return float64(sample[0].Value.Uint64()) / (1 << 20)
}

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // The second empties the pools.
	return markedHeap()
}

// watchHeap finds the most that any collection leaves from now until stop.
func watchHeap() (stop func() float64) {
	runtime.GC()
	done, result := make(chan struct{}), make(chan float64)
	go func() {
		var peak float64
		for tick := time.Tick(20 * time.Millisecond); ; {
			select {
			case <-tick:
				peak = max(peak, markedHeap())
			case <-done:
				runtime.GC()
				result <- max(peak, markedHeap())
				return
			}
		}
	}()
	return func() float64 {
		close(done)
		return <-result
	}
}
