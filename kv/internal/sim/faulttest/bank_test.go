package faulttest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv"
)

const accounts = 12

// An outcome is what a caller has learned of a write.
type outcome int

const (
	applied outcome = iota
	refused
	inDoubt
)

// judge fails the test for an error that no fault should cause.
func (w *world) judge(err error) outcome {
	switch {
	case err == nil:
		return applied
	case errors.Is(err, kv.ErrUnknownOutcome):
		return inDoubt
	}
	for _, kind := range []error{kv.ErrUnavailable, kv.ErrClosed, kv.ErrConflict, kv.ErrConditionFailed} {
		if errors.Is(err, kind) {
			return refused
		}
	}
	w.t.Errorf("unexpected error: %v", err)
	return inDoubt
}

// A bank is a load whose every write can be accounted for afterwards. Transfers
// leave receipts, from which the balances follow. Counters are raised from one
// node after another, which makes them move.
type bank struct {
	*world
	stop  func()
	acked atomic.Int64 // Transfers.

	mu       sync.Mutex
	receipts map[string]outcome
	counters map[string]*[3]int // Additions, by outcome.
}

func (w *world) openBank() *bank {
	b := &bank{world: w, receipts: map[string]outcome{}, counters: map[string]*[3]int{}}
	loops := []func(context.Context){b.count}
	for teller := range 3 {
		loops = append(loops, func(ctx context.Context) { b.serve(ctx, teller) })
	}
	b.stop = w.background(loops...)
	return b
}

// call makes one write through node i, if that is running. It is not cut short
// when the load stops, since it could then be applied during the audit.
func (b *bank) call(i int, write func(context.Context, *kv.DB) error) outcome {
	db := b.DB(i % b.Len())
	if db == nil {
		return refused
	}
	ctx, cancel := context.WithTimeout(b.t.Context(), 10*time.Second)
	defer cancel()
	return b.judge(write(ctx, db))
}

func (b *bank) serve(ctx context.Context, teller int) {
	random := rand.New(rand.NewPCG(uint64(teller), 0))
	for n := range turns(ctx, 25*time.Millisecond) {
		// A teller favours a few accounts, and changes nodes, so accounts move too.
		from := teller*accounts/3 + random.IntN(accounts/3)
		to := (from + 1 + random.IntN(accounts/3)) % accounts
		receipt := fmt.Sprintf("bank/receipt/%d/%d", teller, n)
		result := b.call(teller+n/40, func(ctx context.Context, db *kv.DB) error {
			return db.Update(ctx, func(tx *kv.Tx) error { return transfer(tx, receipt, from, to, 1+n%9) })
		})
		if result == applied {
			b.acked.Add(1)
		}
		b.mu.Lock()
		b.receipts[receipt] = result
		b.mu.Unlock()
	}
}

func account(i int) string { return "bank/account/" + strconv.Itoa(i) }

func number(value []byte) int {
	n, _ := strconv.Atoi(string(value)) // An absent cell counts as zero.
	return n
}

func transfer(tx *kv.Tx, receipt string, from, to, amount int) error {
	cells, err := tx.GetMany([]string{account(from), account(to)})
	if err != nil {
		return err
	}
	return errors.Join(
		tx.Put(account(from), []byte(strconv.Itoa(number(cells[0].Value)-amount))),
		tx.Put(account(to), []byte(strconv.Itoa(number(cells[1].Value)+amount))),
		// The padding spreads a write over several sectors, so that it can tear.
		tx.Put(receipt, fmt.Appendf(nil, "%d %d %d %s", from, to, amount, strings.Repeat(".", 1000))),
	)
}

func (b *bank) count(ctx context.Context) {
	for n := range turns(ctx, 10*time.Millisecond) {
		key := "bank/counter/" + strconv.Itoa(n/45)
		result := b.call(n/15, func(ctx context.Context, db *kv.DB) error {
			_, err := db.Add(ctx, key, 1)
			return err
		})
		b.mu.Lock()
		if b.counters[key] == nil {
			b.counters[key] = new([3]int)
		}
		b.counters[key][result]++
		b.mu.Unlock()
	}
}

// awaitProgress waits for some more transfers to be acknowledged.
func (b *bank) awaitProgress() {
	b.t.Helper()
	goal := b.acked.Load() + 5
	b.eventually(func() error { return unless(b.acked.Load() >= goal, "transfers have stopped") })
}

// audit ends the load, and checks the books through every running node.
func (b *bank) audit() {
	b.t.Helper()
	b.awaitProgress()
	b.stop()
	b.wantSound()
	for _, db := range b.Running() {
		cells := map[string][]byte{}
		for c, err := range db.Scan(b.ctx(), kv.Prefix("bank/")) {
			b.must(err)
			cells[c.Key] = c.Value
		}
		b.must(b.balance(cells))
	}
}

func (b *bank) balance(cells map[string][]byte) error {
	var errs []error
	var balances [accounts]int
	for receipt, result := range b.receipts {
		text, present := cells[receipt]
		errs = append(errs,
			unless(present || result != applied, "%s was acknowledged, and is lost", receipt),
			unless(!present || result != refused, "%s was refused, and is there", receipt))
		if present {
			var from, to, amount int
			_, err := fmt.Sscan(string(text), &from, &to, &amount)
			errs = append(errs, err)
			balances[from] -= amount
			balances[to] += amount
		}
	}
	for i, want := range balances {
		got := number(cells[account(i)])
		errs = append(errs, unless(got == want, "%s holds %d, and its receipts come to %d", account(i), got, want))
	}
	for key, n := range b.counters {
		got := number(cells[key])
		errs = append(errs, unless(n[applied] <= got && got <= n[applied]+n[inDoubt],
			"%s is %d after %d additions and %d in doubt", key, got, n[applied], n[inDoubt]))
	}
	return errors.Join(errs...)
}
