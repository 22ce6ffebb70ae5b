package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/bench"
	"github.com/pogokv/pogokv/bench/load"
)

// A task is one row of the overview: a load, and the name by which -rows chooses it.
type task struct {
	id, name string
	load     load.Options // Only what differs from the flags.
	spinners int          // Goroutines that run beside the load and never block. The figure is then the median time.
}

// The tasks of one list run in this order on the same store, which is filled once. In a cluster those
// that write most come first, so that none has to invalidate the copies that an earlier one has left.
var (
	spreadTasks = []task{
		{id: "transfer", name: "transfers", load: load.Options{Workload: "T", Demand: load.Uniform}},
		{id: "w", name: "W: all writes", load: load.Options{Workload: "W"}},
		{id: "a", name: "A: 50% reads", load: load.Options{Workload: "A"}},
		{id: "b", name: "B: 95% reads", load: load.Options{Workload: "B"}},
		{id: "c", name: "C: all reads", load: load.Options{Workload: "C"}},
	}
	redisTasks      = renamed("redis-", spreadTasks[1:])
	replicatedTasks = []task{{id: "replicated", name: "puts", load: load.Options{Workload: "W", Demand: load.Uniform}}}
	loneTasks       = []task{
		{id: "get", name: "gets, 2 callers", load: load.Options{Workload: "C", Demand: load.Uniform, Clients: 2}},
		{id: "scan10", name: "scans of 10 rows, 2 callers", load: load.Options{Workload: "S", Demand: load.Uniform, Clients: 2, ScanLength: 10}},
		{id: "scan1000", name: "scans of 1,000 rows, 2 callers", load: load.Options{Workload: "S", Demand: load.Uniform, Clients: 2, ScanLength: 1000}},
		{id: "busy", name: "a lone put beside two goroutines that never block", load: load.Options{Workload: "W", Demand: load.Uniform, Clients: 1}, spinners: 2},
		{id: "put", name: "puts", load: load.Options{Workload: "W", Demand: load.Uniform}},
		{id: "txn", name: "transactions on 2 keys", load: load.Options{Workload: "T", Demand: load.Uniform}},
	}
)

func renamed(prefix string, tasks []task) []task {
	tasks = slices.Clone(tasks)
	for i := range tasks {
		tasks[i].id = prefix + tasks[i].id
	}
	return tasks
}

// rowNames are what -rows takes.
func rowNames() (names []string) {
	for _, k := range slices.Concat(spreadTasks, redisTasks, replicatedTasks, loneTasks) {
		names = append(names, k.id)
	}
	return append(names, importRow)
}

func (l *lab) wants(row string) bool { return len(l.rows) == 0 || slices.Contains(l.rows, row) }

// chosen returns those of the tasks that -rows asks for, each with its whole load.
func (l *lab) chosen(tasks []task, keys, transferKeys int) (chosen []task) {
	for _, k := range tasks {
		o := l.load
		o.Workload, o.Keys, o.ScanLength = k.load.Workload, keys, k.load.ScanLength
		o.Demand, o.Clients = cmp.Or(k.load.Demand, load.Zipfian), cmp.Or(k.load.Clients, o.Clients)
		if o.Workload == "T" {
			o.Keys = transferKeys
		}
		if k.load = o; l.wants(k.id) {
			chosen = append(chosen, k)
		}
	}
	return chosen
}

func planOverview(l *lab) (plan, error) {
	keys, loneKeys := l.load.Keys, 10*l.load.Keys
	count := func(n int) string { return load.Thousands(float64(n)) }
	native, viaRedis := l.chosen(spreadTasks, keys, keys/2), l.chosen(redisTasks, keys, 0)
	both := slices.Concat(native, viaRedis)
	var ofEtcd []task
	for _, k := range spreadTasks {
		if i := slices.IndexFunc(both, func(other task) bool { return other.name == k.name }); i >= 0 {
			ofEtcd = append(ofEtcd, both[i])
		}
	}
	spread := slices.Concat(l.perform(native, keys, profiledNodes(pogokv("PogoKV"))), l.perform(viaRedis, keys, profiledNodes(redisPort("PogoKV, Redis port"))))
	if l.before != "" {
		spread = slices.Concat(spread, earlierNative(native), l.perform(viaRedis, keys, earlier(redisPort(earlierName+", Redis port"))))
	}
	p := plan{
		title: fmt.Sprintf("Calls a second, with %d callers unless a row says otherwise, values of %d bytes, %v after a warm-up of %v",
			l.load.Clients, l.load.ValueSize, l.load.Duration, l.load.WarmUp),
		notes: []string{
			"Every write is synced, and every store copies what it reads for the caller.",
			"Thin clients and etcd's share one connection to each node. At the Redis port each caller has its own.",
		},
		contests: slices.DeleteFunc([]contest{
			{fmt.Sprintf("Three processes, spread, %s keys, zipfian; transfers are uniform among %s", count(keys), count(keys/2)),
				slices.Concat(spread, l.perform(ofEtcd, keys, etcd()))},
			{fmt.Sprintf("Three nodes in one process, %s keys, uniform", count(keys)),
				l.perform(l.chosen(replicatedTasks, keys, 0), keys, embeddedCluster("PogoKV"), dragonboatStore(1), dragonboatStore(16))},
			{fmt.Sprintf("One embedded node, %s keys, uniform", count(loneKeys)),
				l.perform(l.chosen(loneTasks, loneKeys, loneKeys), loneKeys, embedded("PogoKV", 0), bolt(), pebbleStore(), badgerStore())},
		}, func(c contest) bool { return len(c.entrants) == 0 }),
	}
	if l.wants(importRow) {
		p.once = []contest{l.importContest()}
	}
	return p, nil
}

// A settler is a store that reads faster once it has tidied up after a fill.
type settler interface{ settle(context.Context) error }

// perform makes entrants that fill their store with so many keys, and then do the tasks.
func (l *lab) perform(tasks []task, keys int, stores ...store) []entrant {
	if len(tasks) == 0 {
		return nil
	}
	return l.enter(func(t *turn, s store) (figures []figure, _ error) {
		filling := l.load
		filling.Keys = keys
		conns, err := s.start(t, 3, 0)
		if err != nil {
			return nil, err
		} else if err := load.Fill(t.ctx, conns, filling); err != nil {
			return nil, err
		}
		if db, ok := conns[0].(settler); ok {
			if err := db.settle(t.ctx); err != nil {
				return nil, err
			}
		}
		var failed load.Result
		for _, k := range tasks {
			var r load.Result
			if err := t.profile(k.id, s.id, func() (err error) {
				r, err = k.run(t, conns)
				return err
			}); err != nil {
				return nil, fmt.Errorf("%s: %w", k.id, err)
			}
			figures, failed.Errors = append(figures, k.figure(r)), failed.Errors+r.Errors
		}
		return append(figures, failures(failed)), nil
	}, stores...)
}

func (k task) run(t *turn, conns []load.Store) (load.Result, error) {
	if file, ok := conns[0].(boltFile); ok && k.load.Clients == 1 {
		conns = []load.Store{loneBolt{file}}
	}
	var stop atomic.Bool
	var spinners sync.WaitGroup
	defer spinners.Wait()
	defer stop.Store(true)
	for range k.spinners {
		spinners.Go(func() {
			for !stop.Load() {
			}
		})
	}
	return t.run(conns, k.load)
}

func (k task) figure(r load.Result) figure {
	if k.spinners > 0 {
		return figure{k.name, micros, r.P50}
	}
	return figure{k.name, perSecond, r.OpsPerSecond}
}

// embeddedCluster is several nodes inside this process, which the clients call directly.
func embeddedCluster(name string) store {
	return store{id: "pogokv", name: name, start: func(t *turn, nodes int, rtt time.Duration) ([]load.Store, error) {
		cluster, err := bench.Cluster{Nodes: nodes, RTT: rtt}.Start(t.ctx, nil)
		if err != nil {
			return nil, err
		}
		t.closeAtEnd(cluster)
		conns, _ := bench.Embedded(cluster)
		return conns, nil
	}}
}
