package load

import (
	"context"
	"math/rand/v2"
	"sync/atomic"

	"github.com/pogokv/pogokv/bench/trace"
)

// Replay stores every key of t, and then makes its calls once. The trace's client
// c uses store c modulo their number. Options.Clients of them run at a time, in
// the order in which they first appear, and each keeps the order of its own calls.
// The options that shape a workload or its length do not count.
func Replay(ctx context.Context, stores []Store, t trace.Trace, o Options) (Result, error) {
	o.WarmUp, o.Duration, o.Timeline = 0, maxDuration, false
	if err := o.Complete(); err != nil {
		return Result{}, err
	}
	if err := fill(ctx, stores, &o, len(t.Keys), func(i int) string { return t.Keys[i] }); err != nil {
		return Result{}, err
	}
	sessions, values := byClient(t.Ops), newValuePool(&o)
	var taken atomic.Int64
	m := newMeter(&o)
	m.openEnded = true
	return m.run(ctx, func(ctx context.Context, i int, p *probe) {
		random := rand.NewPCG(o.Seed, uint64(i))
		for next := taken.Add(1); next <= int64(len(sessions)); next = taken.Add(1) {
			now := m.now()
			for _, op := range sessions[next-1] {
				if m.stopped() {
					return
				}
				if store := stores[op.Client%uint64(len(stores))]; op.Write {
					now = p.observe(put, now, store.Put(ctx, t.Keys[op.Key], values.value(random.Uint64())))
				} else {
					_, err := store.Get(ctx, t.Keys[op.Key])
					now = p.observe(get, now, err)
				}
			}
		}
	})
}

func byClient(ops []trace.Op) (sessions [][]trace.Op) {
	places := map[uint64]int{}
	for _, op := range ops {
		i, known := places[op.Client]
		if !known {
			i, places[op.Client] = len(sessions), len(sessions)
			sessions = append(sessions, nil)
		}
		sessions[i] = append(sessions[i], op)
	}
	return sessions
}
