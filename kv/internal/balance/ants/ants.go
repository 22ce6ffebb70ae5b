// Package ants makes a node's placement.Colony safe for concurrent use, and
// remembers what it has done lately. It calls nothing but the colony, so it may
// be used under any lock.
package ants

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/placement"
)

// Ants decides which cells get one of a node's slots.
type Ants struct {
	// Off says that the node takes no copies and starts no moves, except those
	// that send cells home.
	Off bool

	clock  atomic.Uint64 // The colony's clock, as float bits.
	events atomic.Int64  // Counted here, and passed to the colony at the next round.

	mu         sync.Mutex
	colony     *placement.Colony
	kept       map[string]ident.Nest // Cells kept away from home, and in which nest.
	tombstones []tombstone           // Kept cells that were deleted, oldest first.
	activity   activityLog
}

// A tombstone goes home after this long, unless the key is written again.
const tombstoneDelay = 2 * time.Second

type tombstone struct {
	key  string
	left time.Duration // Until it goes home.
}

// New returns the ants of an empty node.
func New(p placement.Params, off bool) *Ants {
	return &Ants{Off: off, colony: placement.NewColony(p), kept: map[string]ident.Nest{}}
}

// Clock returns the colony's time, without taking the lock.
func (a *Ants) Clock() placement.Clock { return placement.Clock(math.Float64frombits(a.clock.Load())) }

// Events counts requests that crossed the network, other than this node's own reads.
func (a *Ants) Events(n int) { a.events.Add(int64(n)) }

// Ask counts a read that crosses the network, and returns the bid for a copy.
func (a *Ants) Ask(key string) placement.Bid {
	if a.Off {
		return placement.Bid{}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.colony.Ask(key)
}

// Use counts n local uses of key.
func (a *Ants) Use(key string, n int) {
	if a.Off || n == 0 {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.colony.Use(key, n)
}

// TakeCopy finds a slot for a new demand copy, if there is one.
func (a *Ants) TakeCopy(key string, bytes int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	ok := a.colony.AddCopy(key, bytes)
	if ok {
		a.activity.note(Copied, key, 1, 0)
	}
	return ok
}

// KeepCopy says whether a copy is still worth its slot once it is granted again.
// writes counts the writes that made it stale, if any did. sharers counts the
// holders that they had to reach, and is zero if this node was the writer.
func (a *Ants) KeepCopy(key string, bytes, writes, sharers int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if writes == 0 {
		return a.colony.AddCopy(key, bytes)
	}
	return a.colony.Refresh(key, bytes, writes, sharers)
}

// DropCopy frees the slot of a demand copy.
func (a *Ants) DropCopy(key string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.colony.DropCopy(key)
	a.activity.note(Dropped, key, 1, 0)
}

// Offer asks for a slot for a cell that would move here. After true, call
// Withdraw when the move has ended, however it did.
func (a *Ants) Offer(key string, gain float32, home bool) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.colony.Offer(key, gain, home)
}

// Withdraw frees the slot of an offered cell if it has not arrived.
func (a *Ants) Withdraw(key string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, ok := a.kept[key]; !ok {
		a.colony.Release(key)
	}
}

// AddGuest records that key lives away from home, in a nest that this node keeps.
func (a *Ants) AddGuest(nest ident.Nest, key string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.kept[key] = nest
	a.colony.Inherit(key)
}

// NoteTombstone records that a kept cell has become a tombstone.
func (a *Ants) NoteTombstone(key string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	// The list is bounded. A tombstone that is left out goes home later, for lack of use.
	if len(a.tombstones) < len(a.kept) {
		a.tombstones = append(a.tombstones, tombstone{key, tombstoneDelay})
	}
}

// Leave records that key has left nest.
func (a *Ants) Leave(nest ident.Nest, key string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if at, ok := a.kept[key]; ok && at == nest {
		delete(a.kept, key)
		a.colony.Release(key)
	}
}

// LoseNest frees the slots of a nest that this node no longer keeps.
func (a *Ants) LoseNest(nest ident.Nest) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for key, at := range a.kept {
		if at == nest {
			delete(a.kept, key)
			a.colony.Release(key)
		}
	}
}

// A Plan is what one round asks for. The keys of kept cells are listed by the
// nest that they are in.
type Plan struct {
	Superfluous []string                // Copies to drop.
	Homeward    map[ident.Nest][]string // Cells to send home.
	Tombstones  map[ident.Nest][]string // Deleted cells, to send home unless they were written again.
}

// Learn runs one round.
func (a *Ants) Learn(elapsed time.Duration) Plan {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.colony.Events(int(a.events.Swap(0)))
	plan := a.colony.Learn(elapsed)
	a.clock.Store(math.Float64bits(float64(a.colony.Clock())))
	a.activity.endRound()

	var due []string
	waiting := a.tombstones[:0]
	for _, b := range a.tombstones {
		if b.left -= elapsed; b.left <= 0 {
			due = append(due, b.key)
		} else {
			waiting = append(waiting, b)
		}
	}
	a.tombstones = waiting
	return Plan{Superfluous: plan.Superfluous, Homeward: a.byNest(plan.Homeward), Tombstones: a.byNest(due)}
}

func (a *Ants) byNest(keys []string) map[ident.Nest][]string {
	if len(keys) == 0 {
		return nil
	}
	groups := map[ident.Nest][]string{}
	for _, key := range keys {
		if nest, ok := a.kept[key]; ok {
			groups[nest] = append(groups[nest], key)
		}
	}
	return groups
}

// Census describes the colony.
func (a *Ants) Census() placement.Census {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.colony.Census()
}
