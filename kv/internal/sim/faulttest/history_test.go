package faulttest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
)

// An access is one call on a register. No value is written twice, and zero
// stands for absent.
type access struct {
	saw   int // What it found there, or -1 if it did not look.
	wrote int // Zero for a read.
}

var register = porcupine.Model{
	Init: func() any { return 0 },
	Step: func(state, input, _ any) (bool, any) {
		a := input.(access)
		if a.saw >= 0 && a.saw != state {
			return false, state
		}
		if a.wrote != 0 {
			return true, a.wrote
		}
		return true, state
	},
}

// A history records the calls on some registers.
type history struct {
	*world
	start  time.Time
	values atomic.Int64
	writes []atomic.Int64 // Acknowledged, by key.

	mu    sync.Mutex
	calls [][]porcupine.Operation // By key.
}

func (w *world) newHistory(keys int) *history {
	return &history{world: w, start: time.Now(), writes: make([]atomic.Int64, keys), calls: make([][]porcupine.Operation, keys)}
}

func registerKey(key int) string { return "register/" + strconv.Itoa(key) }

func (h *history) now() int64 { return int64(time.Since(h.start)) }

func (h *history) record(key int, a access, called, returned int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls[key] = append(h.calls[key], porcupine.Operation{Input: a, Call: called, Return: returned})
}

func (h *history) read(ctx context.Context, db *kv.DB, key int) (kv.Cell, bool) {
	if db == nil {
		return kv.Cell{}, false
	}
	called := h.now()
	c, err := db.Get(ctx, registerKey(key))
	ok := errors.Is(err, kv.ErrNotFound) || h.judge(err) == applied
	if ok {
		h.record(key, access{saw: number(c.Value)}, called, h.now())
	}
	return c, ok
}

// write makes a put, which every other time is conditional on a read.
func (h *history) write(ctx context.Context, db *kv.DB, key int) {
	if db == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	a := access{saw: -1, wrote: int(h.values.Add(1))}
	var opts []kv.WriteOption
	if a.wrote%2 == 0 {
		c, ok := h.read(ctx, db, key)
		if !ok {
			return
		}
		a.saw, opts = number(c.Value), append(opts, kv.IfVersion(c.Version))
	}
	called := h.now()
	_, err := db.Put(ctx, registerKey(key), []byte(strconv.Itoa(a.wrote)), opts...)
	switch h.judge(err) {
	case applied:
		h.record(key, a, called, h.now())
		h.writes[key].Add(1)
	case inDoubt:
		h.record(key, a, called, math.MaxInt64)
	}
}

// run has each key read through every source, and written through the source
// that writer names, until stop is called.
func (h *history) run(sources []func() *kv.DB, writePause time.Duration, writer func(key int) int) (stop func()) {
	var loops []func(context.Context)
	for key := range h.calls {
		for _, source := range sources {
			loops = append(loops, func(ctx context.Context) {
				for range turns(ctx, 10*time.Millisecond) {
					h.read(ctx, source(), key)
				}
			})
		}
		loops = append(loops, func(ctx context.Context) {
			for sleep(ctx, writePause) {
				h.write(ctx, sources[writer(key)](), key)
			}
		})
	}
	return h.background(loops...)
}

// sources returns the members, and a visitor beside the first.
func (h *history) sources() (sources []func() *kv.DB) {
	for i := range h.Len() {
		sources = append(sources, func() *kv.DB { return h.DB(i) })
	}
	visitor, err := h.Visit(h.ctx(), 0)
	h.must(err)
	return append(sources, func() *kv.DB { return visitor })
}

// awaitWrites waits until each key has taken n more writes.
func (h *history) awaitWrites(n int64) {
	h.t.Helper()
	goals := make([]int64, len(h.writes))
	for key := range goals {
		goals[key] = h.writes[key].Load() + n
	}
	for key, goal := range goals {
		h.eventually(func() error { return unless(h.writes[key].Load() >= goal, "%s takes no writes", registerKey(key)) })
	}
}

func linearizable(calls []porcupine.Operation) error {
	// A write in doubt that nobody saw fits in at the very end. Leaving it out
	// spares the search from trying it everywhere else.
	seen := map[int]bool{}
	for _, c := range calls {
		seen[c.Input.(access).saw] = true
	}
	calls = slices.DeleteFunc(slices.Clone(calls), func(c porcupine.Operation) bool {
		return c.Return == math.MaxInt64 && !seen[c.Input.(access).wrote]
	})
	result := porcupine.CheckOperationsTimeout(register, calls, patience)
	return unless(result == porcupine.Ok, "the check of %d calls came out %s", len(calls), result)
}

func (h *history) wantLinearizable() {
	for key, calls := range h.calls {
		if err := linearizable(calls); err != nil {
			h.t.Errorf("%s: %v", registerKey(key), err)
		}
	}
}

func TestHistoryCheckFindsAStaleRead(t *testing.T) {
	t.Parallel()
	calls := []porcupine.Operation{
		{Input: access{saw: -1, wrote: 1}, Call: 0, Return: math.MaxInt64},
		{Input: access{saw: 1}, Call: 1, Return: 2},
		{Input: access{saw: 0}, Call: 3, Return: 4},
	}
	if linearizable(calls[:2]) != nil || linearizable(calls) == nil {
		t.Error("the check does not tell a stale read from a fresh one")
	}
}

func TestReadsStayLinearizableWithBadClocks(t *testing.T) {
	t.Parallel()
	// The long lease outlasts an election, so the next keeper must wait it out.
	for _, lease := range []time.Duration{300 * time.Millisecond, 2500 * time.Millisecond} {
		for _, drift := range []float64{-0.05, 0.05} {
			t.Run(fmt.Sprintf("lease %v drift %v", lease, drift), func(t *testing.T) {
				t.Parallel()
				isolateWithBadClocks(t, lease, drift)
			})
		}
	}
}

// isolateWithBadClocks cuts off the first node, which is a keeper and a holder,
// and its visitor. Their clocks drift one way and the others' the opposite way.
func isolateWithBadClocks(t *testing.T, lease time.Duration, drift float64) {
	inside, outside := kvtest.NewClock(drift), kvtest.NewClock(-drift)
	w := newWorld(t, kvtest.Options{
		Nodes:  3,
		Config: func(_ int, c *kv.Config) { c.Lease = lease },
		Hooks: func(i int, k *kvtest.Hooks) {
			if k.Clock = outside; i <= 0 {
				k.Clock = inside
			}
		},
	})
	h := w.newHistory(4)
	sources := h.sources()
	visitor := sources[w.Len()]()
	var isolated atomic.Bool
	stop := h.run(sources, 120*time.Millisecond, func(key int) int {
		if isolated.Load() {
			return 1 + key%2
		}
		return key % 3
	})
	for _, step := range []time.Duration{0, -time.Hour} {
		w.eventually(func() error { return h.keepsAndHolds(0) })
		before := visitor.Stats().LocalReads
		w.eventually(func() error { return unless(visitor.Stats().LocalReads > before, "the visitor reads no copy") })
		w.Isolate(0)
		isolated.Store(true)
		inside.StepWall(step)
		outside.StepWall(-step)
		h.awaitWrites(3)
		w.Heal()
		isolated.Store(false)
	}
	// The wall clocks jump back to where they were, while everyone is connected.
	inside.StepWall(time.Hour)
	outside.StepWall(-time.Hour)
	h.awaitWrites(3)
	stop()
	h.wantLinearizable()
	w.wantSound()
}

// keepsAndHolds succeeds if node i keeps one register and has a copy of another.
func (h *history) keepsAndHolds(i int) error {
	var keeps, holds bool
	for key := range h.calls {
		at, _ := h.DB(i).Where(h.ctx(), registerKey(key)) // After an error it is neither.
		keeps = keeps || at.Keeper == h.Name(i)
		holds = holds || slices.Contains(at.Copies, h.Name(i))
	}
	return unless(keeps && holds, "%s keeps a register: %v; it has a copy of one: %v", h.Name(i), keeps, holds)
}

func TestHistoryIsLinearizableWhileCellsMoveAndKeepersDie(t *testing.T) {
	t.Parallel()
	w := newWorld(t, kvtest.Options{Nodes: 4, Config: func(_ int, c *kv.Config) { c.HalfLife = time.Second }})
	h := w.newHistory(4)
	var shift atomic.Int64
	stop := h.run(h.sources(), 40*time.Millisecond, func(key int) int { return (key + int(shift.Load())) % w.Len() })
	total := func() (moves, copies uint64) {
		for _, db := range w.running() {
			moves, copies = moves+db.Stats().MovesIn, copies+db.Stats().CopiesTaken
		}
		return moves, copies
	}
	for range 3 {
		movesBefore, copiesBefore := total()
		w.eventually(func() error {
			shift.Add(1)
			h.awaitWrites(10)
			moves, copies := total()
			return unless(moves > movesBefore && copies > copiesBefore, "cells are not both moved and copied")
		})

		shift.Add(1)
		at, err := w.DB(0).Where(w.ctx(), registerKey(0))
		w.must(err)
		keeper := w.Index(at.Keeper)
		w.Kill(keeper)
		w.must(w.Restart(w.ctx(), keeper))
		h.awaitWrites(5)
	}
	stop()
	h.wantLinearizable()
	w.wantSound()
}
