package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/pogokv/pogokv/bench"
	"github.com/pogokv/pogokv/bench/load"
	"github.com/pogokv/pogokv/kv"
)

const (
	largeBatch   = 1000 // The keys in each write of the fill.
	largeWriters = 6
	auditStep    = 50_000 // The keys in each scan of the audit.
	evictEvery   = 250 * time.Millisecond
)

func planLarge(l *lab) (plan, error) {
	return plan{
		title: fmt.Sprintf("3 nodes, %d clients, %s keys, values of %d bytes, %v after a warm-up of %v",
			l.load.Clients, load.Thousands(float64(l.largeKeys)), l.load.ValueSize, l.load.Duration, l.load.WarmUp),
		notes: []string{
			dialled,
			fmt.Sprintf("The keys are stored in order. Then, every %v, each node's file is evicted from the page cache down to about %d MiB.", evictEvery, l.cacheMiB),
			"Every value that is read is checked, and so is every key at the end. A lost write fails the run.",
		},
		once: []contest{{"Half reads, uniform, with less page cache than data, measured once", l.enter(large, profiledNodes(pogokv("PogoKV")))}},
	}, nil
}

func large(t *turn, s store) ([]figure, error) {
	conns, err := s.start(t, 3, 0)
	if err != nil {
		return nil, err
	}
	db, book := conns[0].(bench.Store).DB, newLedger(t.largeKeys, t.load.ValueSize)
	if _, err := t.evict(); err != nil { // A machine that cannot evict should say so before the long fill.
		return nil, err
	}
	fmt.Fprintln(t.log, "storing the keys")
	start := time.Now()
	if err := t.fillLedger(book, conns); err != nil {
		return nil, err
	}
	filling := time.Since(start)
	before, err := elections(t.ctx, db)
	if err != nil {
		return nil, err
	}
	fmt.Fprintln(t.log, "reading and writing")
	r, cache, err := t.runEvicting(book, conns)
	if err != nil {
		return nil, err
	}
	after, err := elections(t.ctx, db)
	if err != nil {
		return nil, err
	}
	if r.Errors > 0 {
		fmt.Fprintln(t.log, "the first call to fail:", r.FirstError)
	}
	fmt.Fprintln(t.log, "checking every key")
	return []figure{
		{"gets a second", perSecond, float64(r.Get.Ops) / r.Seconds}, {"puts a second", perSecond, float64(r.Put.Ops) / r.Seconds},
		{"p99 get", micros, r.Get.P99}, {"p99 put", micros, r.Put.P99}, {"slowest call", micros, r.Max},
		{"elections, handovers included", whole, float64(after - before)}, {"calls that failed", whole, float64(r.Errors)},
		{"the largest file", mebibytes, float64(cache.size) / (1 << 20)},
		{"the most of a file in the page cache", mebibytes, float64(cache.cached) / (1 << 20)},
		{"keys stored a second", perSecond, float64(t.largeKeys) / filling.Seconds()},
		{"keys found right at the end", whole, float64(t.largeKeys)},
	}, audit(t.ctx, db, book)
}

func (t *turn) fillLedger(book *ledger, conns []load.Store) error {
	var writers sync.WaitGroup
	for w := range largeWriters {
		writers.Go(func() {
			for from := w * largeBatch; from < len(book.keys) && t.ctx.Err() == nil; from += largeWriters * largeBatch {
				var keys []string
				var values [][]byte
				for i := from; i < min(from+largeBatch, len(book.keys)); i++ {
					keys, values = append(keys, ledgerKey(i)), append(values, book.value(i, 0))
				}
				if err := conns[w%len(conns)].(load.Batcher).PutAll(t.ctx, keys, values); err != nil {
					t.fail(fmt.Errorf("store the keys: %w", err))
				}
			}
		})
	}
	writers.Wait()
	return context.Cause(t.ctx)
}

// runEvicting runs the load, and returns the most that any node had before an eviction.
func (t *turn) runEvicting(book *ledger, conns []load.Store) (r load.Result, most cacheUse, err error) {
	if _, err := t.evict(); err != nil {
		return r, most, err
	}
	ctx, stop := context.WithCancel(t.ctx)
	var evictor sync.WaitGroup
	evictor.Go(func() {
		for tick := time.Tick(evictEvery); ctx.Err() == nil; <-tick {
			use, err := t.evict()
			if most = most.max(use); err != nil {
				t.fail(err)
			}
		}
	})
	var checked []load.Store
	for _, conn := range conns {
		checked = append(checked, checkedStore{book, conn, t.fail})
	}
	o := t.load
	o.Workload, o.Keys = "A", 1 // The ledger chooses the keys.
	err = t.profile("large", "pogokv", func() (err error) {
		r, err = t.run(checked, o)
		return err
	})
	stop()
	evictor.Wait()
	return r, most, err
}

// A cacheUse is the bytes of a file, and how many of them are in the page cache.
type cacheUse struct{ size, cached int }

func (c cacheUse) max(other cacheUse) cacheUse {
	return cacheUse{max(c.size, other.size), max(c.cached, other.cached)}
}

// evict trims the page cache of every node, and returns the most that one had.
func (t *turn) evict() (most cacheUse, _ error) {
	for i, pid := range t.pids {
		use, err := trimCache(pid, filepath.Join(t.data, fmt.Sprint("n", i+1), "cells.db"), t.cacheMiB<<20)
		if err != nil {
			return most, fmt.Errorf("evict the pages of node %d: %w", i+1, err)
		}
		most = most.max(use)
	}
	return most, nil
}

func elections(ctx context.Context, db *kv.DB) (sum int64, _ error) {
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	status, err := db.Status(ctx)
	for _, node := range status.Nodes {
		sum += int64(node.Stats.Elections)
	}
	return sum, err
}

// audit returns an error unless every key is there, with a value that the ledger allows.
func audit(ctx context.Context, db *kv.DB, book *ledger) error {
	for i := 0; i < len(book.keys); {
		end := min(i+auditStep, len(book.keys))
		for cell, err := range db.Scan(ctx, kv.Range{Start: ledgerKey(i), End: ledgerKey(end)}) {
			if err != nil {
				return err
			} else if cell.Key != ledgerKey(i) {
				break
			} else if err := book.check(i, book.keys[i].acknowledged.Load(), cell.Value); err != nil {
				return err
			}
			i++
		}
		if i < end {
			return errors.New("a key is lost: " + ledgerKey(i))
		}
	}
	return nil
}
