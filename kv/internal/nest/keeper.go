package nest

import (
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/clock"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/lease"
	"github.com/pogokv/pogokv/kv/internal/lease/hot"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// A phase is how far a keeper has come in its term. It never goes back.
type phase int

const (
	elected     phase = iota // Has yet to apply an entry of its own term.
	waiting                  // Waits for every older lease to end.
	serving                  // Answers requests.
	draining                 // Serves no more; waits for its writes and holders.
	surrendered              // Has proposed its surrender.
	deposed
)

// A keeper is a replica's leadership of its nest, for one term. It connects the parts
// below, each of which does one job and knows nothing of the keeper.
type keeper struct {
	nest  *Nest
	env   *Env
	state *state.State
	id    ident.Nest
	term  uint64

	phase phase
	// servesFrom is when every lease of an earlier keeper has ended.
	servesFrom time.Duration
	// handOver is set once a surrender is asked for, and called when that is complete.
	handOver func()

	rounds       rounds        // The keeper's own lease.
	grants       *lease.Grants // The leases that it has granted.
	cache        cache
	pipeline     *pipeline
	throttles    writeThrottles
	parked       parked
	turns        turns
	txns         txnTable
	pendingSpans pendingSpans
	watchers     watchers
	demand       *demand
	holds        holds
	pins         pinReaders

	// Of users' locks, which have nothing to do with those of transactions.
	lockTimers lockTimers
	lockQueues map[string]*lockQueue
	lockOfTurn map[cell.TurnID]string // The key for which each caller in lockQueues waits.

	feedReaders feedReaders
	feedUpkeep  feedUpkeep

	enablingLeases, sweeping, clearing bool // An EnableLeases, a sweep of expired cells, or a Clear is under way.
}

func newKeeper(n *Nest, term uint64) *keeper {
	env, id := n.env, n.group.Nest()
	k := &keeper{
		nest: n, env: env, state: n.state, id: id, term: term,
		servesFrom:   env.Clock.Mono() + lease.WaitOut(env.Lease),
		rounds:       rounds{lease: &hot.Lease{Nest: id}, length: env.Lease, confirm: n.group.Confirm},
		pipeline:     newPipeline(n.group.Wake, &env.Large),
		parked:       parked{},
		turns:        newTurns(),
		lockQueues:   map[string]*lockQueue{},
		lockOfTurn:   map[cell.TurnID]string{},
		txns:         newTxnTable(),
		pins:         pinReaders{},
		pendingSpans: pendingSpans{},
		watchers:     watchers{nest: id, recent: &n.recent, byPeer: map[msg.Peer]*subscriber{}},
	}
	k.feedReaders.waiting, k.feedUpkeep.due = map[feedReader]waitingQuery{}, map[uint64]int64{}
	k.cache = cache{env.KeeperCache, k.rounds.lease}
	k.grants = lease.NewGrants(id, term, env.Lease, k.pipeline.release)
	k.demand = newDemand(env, id, k.state, k.grants)
	return k
}

func (k *keeper) now() clock.Instant { return k.env.Clock.Now() }

// serving reports whether the keeper answers requests. A new one answers none until it
// has applied an entry of its own term, and so all earlier ones, and until every older
// lease has ended, however the election came about.
func (k *keeper) serving() bool {
	if k.phase == waiting && k.env.Clock.Mono() >= k.servesFrom {
		k.phase = serving
		if k.handOver != nil {
			k.stopServing()
		}
	}
	return k.phase == serving
}

// applied acts on an entry of the keeper's own term. proposed says that the entry came
// from the pipeline, and not from Raft itself.
func (k *keeper) applied(effects *state.Effects, proposed bool) {
	if k.phase == elected {
		k.phase = waiting
		if effects.NoEarlierLease {
			k.servesFrom = 0
		}
		k.rounds.start(k.now())
		k.noteInheritedTxns()
		if k.serving() {
			k.tidyPins(k.env.Clock.Mono())
		}
	}
	// The cache is read without the lock, and changes a key at a time. Keys that must change
	// together leave it first: their readers then wait for the lock, and so for the whole entry.
	for _, key := range effects.AtomicKeys {
		k.cache.remove(key)
	}
	k.watchers.signal(effects.Edits)
	for _, change := range effects.Changes {
		k.cache.update(change, k.phase == serving)
		k.demand.track(change)
	}
	k.demand.forgetGuests(effects.HomeChanged)
	k.trackLocks(effects)
	for _, key := range effects.Locked {
		k.cache.remove(key)
	}
	if proposed {
		k.finishEntry(effects.CommandResults)
	}
	for _, key := range effects.Unlocked {
		k.refreshCopies(key)
		k.unpark(key)
	}
	if len(effects.UnlockedSpans) > 0 {
		k.spansUnlocked(effects.UnlockedSpans)
		k.clearDeleted()
	}
	k.reviewHolds()
	k.wakeFeedReaders()
	k.maybeSurrender()
}

func (k *keeper) tick() {
	now := k.now()
	k.grants.Expire(now.Mono)
	if k.phase == waiting || k.phase == serving {
		k.rounds.tick(now)
	}
	k.parked.giveUp(now.Mono)
	k.dropLate(now.Mono)
	k.dropLateCommands(now.Mono)
	k.endLapsedTurns(now.Mono)
	k.endLapsedOffers(now.Mono)
	if len(k.pipeline.queued.large) > 0 {
		k.pipeline.wake() // Ask LargeWrites again: if the nest ahead of this one makes no progress, nothing else wakes it.
	}
	if k.serving() {
		k.resolveOldTxns(now.Mono)
		k.sweepOverdue()
		k.findLocks()
		k.expireLocks(now.Mono)
		k.clearDeleted()
		k.inheritGuests()
		k.keepFeeds()
		k.wakeFeedReaders()
		k.watchers.reportProgress()
		k.tidyPins(now.Mono)
	}
	k.reviewHolds()
	k.maybeSurrender()
}

// fetch runs read on the read pool, with no lock held, and then resume under the nest's
// lock. It reports false, and runs neither, if the pool is full.
func (k *keeper) fetch(read, resume func()) bool {
	return k.env.Reads.Add(func() {
		read()
		k.nest.mu.Lock()
		defer k.nest.unlock()
		resume()
	})
}

// surrender ends the keeper's service in such a way that the next keeper need not wait:
// only after its own wait is over, its writes are applied, and every lease that it granted
// is returned or over. A hold is such a lease.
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
	k.turnCallersAway()
	k.grants.RecallAll()
}

func (k *keeper) maybeSurrender() {
	if k.phase != draining || k.pipeline.pending > 0 || !k.grants.Empty() || len(k.holds.active) > 0 {
		return
	}
	k.phase = surrendered
	if !k.state.Meta().LeasesEnabled {
		k.handOver() // No other node has a lease, so nobody will wait.
		return
	}
	k.propose(&state.Command{Step: state.Surrender}, func(_ state.CommandResult, end msg.Outcome) {
		if end == msg.Served {
			k.handOver()
		}
	})
}

// turnCallersAway ends the keeper's lease, and whatever waits on its being the keeper.
func (k *keeper) turnCallersAway() {
	k.dropTurns()
	k.rounds.end()
	k.parked.giveUp(never)
	k.reviewHolds()
	k.wakeFeedReaders()
	k.watchers.endAll()
}

func (k *keeper) depose() {
	k.phase = deposed
	k.turnCallersAway()
	k.pipeline.fail(k.env.Clock.Mono())
	k.env.Ants.LoseNest(k.id)
}
