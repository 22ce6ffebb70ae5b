package nest

import (
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/clock"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/lease"
	"github.com/pogokv/pogokv/kv/internal/lease/hot"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/placement"
)

// A phase is how far a keeper has come in its term. It never goes back.
type phase int

const (
	elected     phase = iota // Has yet to apply an entry of its own term.
	waiting                  // For every older lease to end.
	serving                  //
	draining                 // Serves no more; waits for its writes and holders.
	surrendered              // Has proposed its surrender.
	deposed
)

// A keeper is a replica's leadership of its nest, for one term.
type keeper struct {
	*Nest
	id    ident.Nest
	term  uint64
	phase phase
	// opens is when every lease of an earlier keeper has ended.
	opens    time.Duration
	handOver func() // Set once a surrender is asked for.

	lease  *hot.Lease
	rounds rounds
	book   *lease.Book
	ledger *placement.Ledger

	pipeline
	parked   map[string][]waiter // Requests that wait for a key's lock or expiry.
	attempts attempts
	watchers []watcher
	pause    *Pause

	sharing, expiring bool   // Such a command is under way.
	guestsFrom        string // Where the search for inherited cells goes on.
	guestsDone        bool
}

func newKeeper(n *Nest, term uint64) *keeper {
	k := &keeper{
		Nest: n, id: n.group.Nest(), term: term,
		opens:  n.env.Clock.Mono() + lease.WaitOut(n.env.Lease),
		ledger: placement.NewLedger(0),
		parked: map[string][]waiter{},
	}
	k.lease = &hot.Lease{Nest: k.id}
	k.book = lease.NewBook(k.id, term, n.env.Lease, k.cleared)
	k.gated = map[string][]*proposal{}
	k.attempts = attempts{open: map[uint64]int{}, since: map[state.Attempt]time.Duration{}}
	return k
}

func (k *keeper) now() clock.Instant { return k.env.Clock.Now() }

// serving reports whether the keeper answers requests. A new one answers none
// until it has applied an entry of its own term, and so all earlier ones, and
// until every older lease has ended, however the election came about.
func (k *keeper) serving() bool {
	if k.phase == waiting && k.env.Clock.Mono() >= k.opens {
		k.phase = serving
		if k.handOver != nil {
			k.stopServing()
		}
	}
	return k.phase == serving
}

// applied acts on an entry of the keeper's own term.
func (k *keeper) applied(effects *state.Effects, proposed bool) {
	if k.phase == elected {
		k.phase = waiting
		if effects.Fresh {
			k.opens = 0
		}
		k.startRound()
		k.serving()
	}
	// The cache is read without the lock, and changes a key at a time. Readers
	// who miss it wait for the lock, and so for the whole entry.
	for _, key := range effects.Together {
		k.env.Hot.Remove(key)
	}
	for _, change := range effects.Changes {
		k.changed(change)
	}
	for _, key := range effects.Locked {
		k.env.Hot.Remove(key)
	}
	if proposed {
		k.finishEntry(effects.Outcomes)
	}
	for _, key := range effects.Unlocked {
		k.settle(key)
		k.unpark(key)
	}
	k.maybeSurrender()
}

// changed brings the cache, the watchers and the ants in step with a record.
func (k *keeper) changed(c state.Change) {
	// A cell that moved between two of our nests may be cached under the other.
	if e := k.env.Hot.Find(c.Key); e != nil && (e.Lease == k.lease || c.Record.IsHere()) {
		if c.Record.Kind == state.Live && k.phase == serving {
			k.cache(c.Key, c.Record.Cell)
		} else {
			k.env.Hot.Remove(c.Key)
		}
	}
	if c.Record.IsHere() || c.Record.Kind == state.Nothing && k.state.IsHome(c.Key) {
		k.signal(c.Key)
	}
	k.track(c)
}

func (k *keeper) cache(key string, c cell.Cell) {
	const largest = 1 << 20
	if len(c.Value) <= largest {
		k.env.Hot.Put(&hot.Entry{Key: key, Cell: c, Lease: k.lease})
	} else {
		k.env.Hot.Remove(key)
	}
}

// settle gives the former holders of key the new value, once the key is neither
// busy nor locked.
func (k *keeper) settle(key string) {
	if k.phase != serving || !k.book.Owed(key) || k.state.IsLocked(key) {
		return
	}
	var c cell.Cell
	if rec, err := k.record(key); err == nil && len(rec.Value) <= maxCopy {
		c = rec.Visible()
	}
	k.book.Settle(key, c)
}

// record reads a key, from the cache if it is there.
func (k *keeper) record(key string) (state.Record, error) {
	if e := k.env.Hot.Find(key); e != nil && e.Lease == k.lease {
		return state.Record{Kind: state.Live, Cell: e.Cell}, nil
	}
	return k.state.Record(key)
}

func (k *keeper) tick() {
	now := k.now()
	k.book.Expire(now.Mono)
	k.tickRounds(now)
	k.tickParked(now.Mono)
	if k.serving() {
		k.tickAttempts(now.Mono)
		k.expireOverdue()
		k.inheritGuests()
	}
	k.maybeSurrender()
}

// expireOverdue removes overdue cells that nobody reads, a batch at a time.
func (k *keeper) expireOverdue() {
	const batch = 1024
	if k.expiring || k.phase != serving || k.writesPaused() {
		return
	}
	ops, err := k.state.Overdue(k.now().Wall, batch)
	if err != nil {
		k.group.Damaged(err)
	}
	if err != nil || len(ops) == 0 {
		return
	}
	k.expiring = true
	k.propose(&state.Command{Step: state.Write, Ops: ops}, func(out state.Outcome, _ fate) {
		k.expiring = false
		if len(out.Results) == batch && out.Results[0].Status == cell.OK {
			k.expireOverdue()
		}
	})
}

// surrender ends the keeper's service in such a way that the next one need not
// wait: only after its own wait is over, its writes are applied, and every lease
// that it granted is returned or over.
func (k *keeper) surrender(done func()) {
	earlier := k.handOver
	k.handOver = done
	if earlier != nil {
		k.handOver = func() { earlier(); done() }
	}
	if k.serving() {
		k.stopServing()
	}
	k.maybeSurrender()
}

func (k *keeper) stopServing() {
	k.phase = draining
	k.turnAway()
	k.book.RecallAll()
}

func (k *keeper) maybeSurrender() {
	if k.phase != draining || k.pending > 0 || !k.book.Empty() {
		return
	}
	k.phase = surrendered
	if !k.state.Meta().Shared {
		k.handOver() // No other node has a lease, so nobody will wait.
		return
	}
	k.propose(&state.Command{Step: state.Surrender}, func(_ state.Outcome, f fate) {
		if f == done {
			k.handOver()
		}
	})
}

// turnAway ends the keeper's lease, and whatever waits on its being the keeper.
func (k *keeper) turnAway() {
	k.lease.End()
	k.failRounds()
	k.failParked()
	k.dropWatchers(func(watcher) bool { return true })
}

func (k *keeper) depose() {
	k.phase = deposed
	k.turnAway()
	k.failProposals()
	k.env.Ants.LoseNest(k.id)
}
