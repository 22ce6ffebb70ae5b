package nest

import (
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/clock"
	"github.com/pogokv/pogokv/kv/internal/lease/hot"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// maxRoundWaiters bounds the reads that wait for a round. More are turned away.
const maxRoundWaiters = 16 << 10

// rounds are a keeper's ReadIndex rounds. Each one that a quorum confirms proves that no
// later keeper had won when it started, and so extends the keeper's lease to one length
// after that start.
//
// A read needs no more than that proof. The keeper has applied an entry of its own term,
// and tells nobody of a write before applying it, so its state holds every write that
// anyone can have seen.
type rounds struct {
	lease   *hot.Lease
	length  time.Duration
	confirm func(round uint64) // Asks Raft for a round.

	latest      uint64
	latestStart time.Duration
	open        []round
	waiters     []roundWaiter
}

type round struct {
	number uint64
	start  clock.Instant
}

type roundWaiter struct {
	after uint64 // It needs a round later than this one.
	call  incoming
}

func (r *rounds) start(now clock.Instant) {
	r.latest++
	r.latestStart = now.Mono
	r.open = append(r.open, round{r.latest, now})
	r.confirm(r.latest)
}

// tick renews the lease long before it ends.
func (r *rounds) tick(now clock.Instant) {
	// A round may vanish. One this old would give no lease, but on a very slow link it may
	// still let waiting reads go.
	r.open = slices.DeleteFunc(r.open, func(x round) bool { return now.Mono-x.start.Mono > 4*r.length })
	if len(r.waiters) > 0 || now.Mono-r.latestStart >= r.length/6 {
		r.start(now)
	}
}

// await keeps a call until a round that starts from now on is confirmed. Calls that arrive
// while a round is under way for others share the next one.
func (r *rounds) await(c incoming, now clock.Instant) {
	if len(r.waiters) >= maxRoundWaiters {
		c.replyWithOutcome(msg.Busy)
		return
	}
	r.waiters = append(r.waiters, roundWaiter{r.latest, c})
	if len(r.waiters) == 1 {
		r.start(now)
	}
}

// confirmed extends the lease, and returns the calls that may now be answered.
func (r *rounds) confirmed(number uint64, now clock.Instant) (ready []incoming) {
	i := slices.IndexFunc(r.open, func(x round) bool { return x.number == number })
	if i < 0 {
		return nil
	}
	r.lease.Extend(r.open[i].start.Add(r.length))
	r.open = slices.Delete(r.open, 0, i+1)
	for len(r.waiters) > 0 && r.waiters[0].after < number {
		ready = append(ready, r.waiters[0].call)
		r.waiters = r.waiters[1:]
	}
	if len(r.waiters) == 0 {
		r.waiters = nil
	} else if r.waiters[len(r.waiters)-1].after == r.latest {
		r.start(now)
	}
	return ready
}

// end gives up the lease, forgets the open rounds, and turns the waiting calls away.
func (r *rounds) end() {
	r.lease.End()
	for _, w := range r.waiters {
		w.call.replyWithOutcome(msg.NotKeeper)
	}
	r.open, r.waiters = nil, nil
}
