package load

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// patience is how long the last calls of a run may take.
	patience = 15 * time.Second
	maxScan  = 100
	// yieldEvery keeps clients whose calls never block from starving the
	// database's goroutines in the same process.
	yieldEvery = 256
	// timerSlack is how late a sleep may end without the database being charged.
	timerSlack = 2 * time.Millisecond
	// errorPause keeps a failing store from being called in a tight loop.
	errorPause = time.Millisecond
)

// A generator holds what the clients of a run share.
type generator struct {
	Options
	mix     mix
	chooser chooser
	keys    *keyTable
	values  valuePool
	inserts frontier
	unsent  atomic.Int64
}

func newGenerator(o Options, stores int) *generator {
	g := &generator{Options: o, chooser: newChooser(&o, stores), values: newValuePool(&o)}
	g.mix, _ = o.mix()
	g.keys = newKeyTable(o.Prefix, o.Keys+maxInserts)
	g.inserts.early = map[int64]bool{}
	return g
}

// Run drives stores that [Fill] has filled, and returns when the time is up.
// Calls that fail are counted, and are no error of Run's.
func Run(ctx context.Context, stores []Store, o Options) (Result, error) {
	if err := o.Complete(); err != nil {
		return Result{}, err
	}
	g := newGenerator(o, len(stores))
	for _, s := range stores {
		if _, ok := s.(Scanner); !ok && g.mix.first == scan {
			return Result{}, errors.New("workloads E and S need a store that can scan")
		} else if _, ok := s.(TransferStore); !ok && g.mix.first == transfer {
			return Result{}, errors.New("workload T needs a store that has transactions")
		}
	}
	result, err := newMeter(&o).run(ctx, func(ctx context.Context, i int, p *probe) {
		c := &client{generator: g, probe: p, store: stores[i%len(stores)], place: i % len(stores)}
		c.random.Seed(o.Seed, uint64(i))
		if o.Rate > 0 {
			c.keepRate(ctx, i)
		} else {
			c.keepBusy(ctx)
		}
	})
	result.Unsent = g.unsent.Load()
	return result, err
}

type client struct {
	*generator
	probe  *probe
	store  Store
	place  int // The number of its store.
	random rand.PCG
	_      [64]byte
}

// keepBusy makes at least one call, however late the client starts.
func (c *client) keepBusy(ctx context.Context) {
	m, end := c.probe.meter, c.WarmUp+c.Duration
	for n, now := 1, m.now(); (n == 1 || now < end) && !m.stopped(); n++ {
		k, err := c.call(ctx, now)
		now = c.probe.observe(k, now, err)
		if err != nil {
			time.Sleep(errorPause)
			now = m.now()
		} else if n%yieldEvery == 0 {
			runtime.Gosched()
			now = m.now()
		}
	}
}

// keepRate makes client i's calls of a schedule that all clients take in turn.
func (c *client) keepRate(ctx context.Context, i int) {
	m, end := c.probe.meter, c.WarmUp+c.Duration
	gap := float64(time.Second) / float64(c.Rate)
	timer := time.NewTimer(0)
	defer timer.Stop()
	var overslept time.Duration
	for turn, now := float64(i), m.now(); !m.stopped(); turn += float64(c.Clients) {
		due := time.Duration(turn * gap)
		if due >= end || now >= end && due >= end-timerSlack {
			return
		} else if now >= end {
			c.unsent.Add(1 + int64(float64(end-due-1)/gap)/int64(c.Clients))
			return
		}
		if due > now {
			timer.Reset(due - now)
			select {
			case <-timer.C:
			case <-m.stop:
				return
			}
			now = m.now()
			overslept = min(now-due, timerSlack)
		}
		k, err := c.call(ctx, due)
		now = c.probe.observe(k, min(due+overslept, now), err)
	}
}

func (c *client) call(ctx context.Context, now time.Duration) (kind, error) {
	r := c.random.Uint64()
	k := c.mix.first
	if !chance(uint32(r), c.mix.share) {
		k = c.mix.second
	}
	if k == put && c.mix.inserts {
		n := c.inserts.begun.Add(1) - 1
		defer c.inserts.finish(n)
		return k, c.put(ctx, c.keys.key(c.Keys+int(n%maxInserts)))
	}
	i := c.chooser.choose(&c.random, c.place, now)
	if c.mix.newest {
		i = c.Keys + int(min(c.inserts.settled.Load(), maxInserts)) - 1 - i
	}
	key := c.keys.key(i)
	switch k {
	case put:
		return k, c.put(ctx, key)
	case scan:
		return k, c.store.(Scanner).Scan(ctx, c.Prefix, key, cmp.Or(c.ScanLength, 1+scale(uint32(r>>32), maxScan)))
	case transfer:
		other := c.chooser.choose(&c.random, c.place, now)
		if other == i {
			other = (i + 1) % c.Keys
		}
		return k, c.store.(TransferStore).Transfer(ctx, key, c.keys.key(other))
	}
	value, err := c.store.Get(ctx, key)
	if err == nil && len(value) < c.ValueSize {
		err = errShort
	}
	if err == nil && k == modify {
		err = c.put(ctx, key)
	}
	return k, err
}

var errShort = errors.New("a get returned fewer bytes than were stored")

func (c *client) put(ctx context.Context, key string) error {
	return c.store.Put(ctx, key, c.values.value(c.random.Uint64()))
}
