package nest

import (
	"math"
	"slices"
	"time"
)

const (
	// maxPark is how long a request waits for a key. Then it goes back to its caller, who
	// may have given up.
	maxPark = time.Second
	// maxParked bounds the waiters on one key.
	maxParked = 4096

	never = time.Duration(math.MaxInt64)
)

// parked holds the requests that wait for a key to be unlocked, or expired.
type parked map[string][]waiter

// A waiter is one such request. resume is called once: with true when the key may be free,
// and with false when the keeper will wait no longer.
type waiter struct {
	until  time.Duration
	resume func(woken bool)
}

func (p parked) add(key string, now time.Duration, resume func(woken bool)) {
	if len(p[key]) >= maxParked {
		resume(false)
	} else {
		p[key] = append(p[key], waiter{now + maxPark, resume})
	}
}

// wake resumes the waiters on key at once, so they go before any new prepare.
func (p parked) wake(key string) {
	waiters := p[key]
	delete(p, key)
	for _, w := range waiters {
		w.resume(true)
	}
}

// giveUp ends the waits that are over at the time now.
func (p parked) giveUp(now time.Duration) {
	var due []waiter
	for key, waiters := range p {
		waiters = slices.DeleteFunc(waiters, func(w waiter) bool {
			if w.until <= now {
				due = append(due, w)
			}
			return w.until <= now
		})
		if p[key] = waiters; len(waiters) == 0 {
			delete(p, key)
		}
	}
	for _, w := range due {
		w.resume(false)
	}
}

func (k *keeper) park(key string, resume func(woken bool)) {
	if k.phase == serving {
		k.parked.add(key, k.env.Clock.Mono(), resume)
	} else {
		resume(false)
	}
}

func (k *keeper) unpark(key string) {
	if len(k.parked) > 0 && !k.state.IsLocked(key) {
		k.parked.wake(key)
	}
}
