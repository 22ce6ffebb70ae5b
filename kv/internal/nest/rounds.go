package nest

import (
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/clock"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// rounds are a keeper's ReadIndex rounds. Each one that a quorum confirms proves
// that no later keeper had won when it started, and so extends the lease to one
// length after that start.
//
// A read needs no more than that proof. The keeper has applied an entry of its
// own term, and tells nobody of a write before applying it, so its state holds
// every write that anyone can have seen.
type rounds struct {
	latest  uint64
	last    time.Duration // When the latest was started.
	open    []round
	waiters []roundWaiter
}

type round struct {
	number uint64
	start  clock.Instant
}

type roundWaiter struct {
	after uint64 // It needs a round later than this.
	call  call
}

// maxRoundWaiters bounds the reads that wait for a round. More are turned away.
const maxRoundWaiters = 16 << 10

func (k *keeper) startRound() {
	r, now := &k.rounds, k.now()
	r.latest++
	r.last = now.Mono
	r.open = append(r.open, round{r.latest, now})
	k.group.Confirm(r.latest)
}

func (k *keeper) tickRounds(now clock.Instant) {
	r := &k.rounds
	// A round may vanish. One this old would give no lease, but on a very slow
	// link it may still let waiting reads go.
	r.open = slices.DeleteFunc(r.open, func(x round) bool { return now.Mono-x.start.Mono > 4*k.env.Lease })
	if (k.phase == waiting || k.phase == serving) && (len(r.waiters) > 0 || now.Mono-r.last >= k.env.Lease/6) {
		k.startRound()
	}
}

// awaitRound answers a call after a round that starts from now on. Calls that
// arrive while one is under way for others share the next.
func (k *keeper) awaitRound(c call) {
	r := &k.rounds
	if len(r.waiters) >= maxRoundWaiters {
		c.reply(msg.Reply{Outcome: msg.Busy})
		return
	}
	r.waiters = append(r.waiters, roundWaiter{r.latest, c})
	if len(r.waiters) == 1 {
		k.startRound()
	}
}

func (k *keeper) confirmed(number uint64) {
	r := &k.rounds
	i := slices.IndexFunc(r.open, func(x round) bool { return x.number == number })
	if i < 0 || k.phase > serving {
		return
	}
	k.lease.Extend(r.open[i].start.Add(k.env.Lease))
	r.open = slices.Delete(r.open, 0, i+1)

	var ready []call
	for len(r.waiters) > 0 && r.waiters[0].after < number {
		ready = append(ready, r.waiters[0].call)
		r.waiters = r.waiters[1:]
	}
	if len(r.waiters) == 0 {
		r.waiters = nil
	} else if r.waiters[len(r.waiters)-1].after == r.latest {
		k.startRound()
	}
	for _, c := range ready {
		k.answer(c)
	}
}

func (k *keeper) failRounds() {
	waiters := k.rounds.waiters
	k.rounds.waiters = nil
	for _, w := range waiters {
		w.call.reply(msg.Reply{Outcome: msg.NotKeeper})
	}
}
