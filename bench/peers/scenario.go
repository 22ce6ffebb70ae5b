package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/pogokv/pogokv/bench/load"
)

type scenario struct {
	name, summary string
	plan          func(*lab) (plan, error)
}

var scenarios = []scenario{
	{"throughput", "3 nodes under YCSB A, B, C and write-only W, against etcd, NATS KV and Valkey or Redis", planThroughput},
	{"overview", "each kind of work beside its best peers: etcd, Dragonboat, bbolt, Pebble and Badger", planOverview},
	{"large", "3 nodes with more data than page cache, checked for lost writes (Linux, as root)", planLarge},
	{"visitors", "throughput with visitors in place of thin clients, against etcd", planVisitors},
	{"put", "one client's put on 3 nodes, against etcd", planPut},
	{"regional", "5 nodes far apart under regional demand, against etcd", planRegional},
	{"regions", "9 nodes in 3 regions at 70% and 90% locality, under both survival goals, against etcd (Linux only)", planRegions},
	{"uniform", "demand with nothing to learn, with placement on and off", planUniform},
	{"hot-get", "an embedded get of a hot key, against bbolt", planHotGet},
	{"durable-put", "embedded puts on one node, against bbolt's Batch", planDurablePut},
	{"nests", "throughput and durable-put with more homes than the default", planNests},
	{"scale", "heap, restart and the slowest read, with many keys and a tenth as many", planScale},
	{"idle", "an idle member's memory and CPU, against etcd (Linux only)", planIdle},
	{"redis", "redis-benchmark on the Redis port, against Valkey or Redis", planRedis},
}

const dialled = "Every write is synced. Clients share one TCP connection to each node."

func describe(o load.Options) string {
	return fmt.Sprintf("%s keys, values of %d bytes, %v after a warm-up of %v", load.Thousands(float64(o.Keys)), o.ValueSize, o.Duration, o.WarmUp)
}

// raceWorkloads makes a contest of throughput for each workload.
func (l *lab) raceWorkloads(workloads []string, demand load.Demand, stores ...store) (contests []contest) {
	shares := map[string]string{"A": ": 50% reads", "B": ": 95% reads", "C": ": all reads", "W": ": all writes"}
	for _, workload := range workloads {
		o := l.load
		o.Workload, o.Demand = workload, demand
		contests = append(contests, contest{workload + shares[workload], l.enter(func(t *turn, s store) ([]figure, error) {
			r, err := s.drive(t, 3, 0, o)
			return []figure{{throughput, perSecond, r.OpsPerSecond}, {"p99", micros, r.P99}, failures(r)}, err
		}, stores...)})
	}
	return contests
}

func failures(r load.Result) figure { return figure{failedCalls, number, float64(r.Errors)} }

func (l *lab) workloadsOr(otherwise ...string) []string {
	if len(l.workloads) > 0 {
		return l.workloads
	}
	return otherwise
}

func planThroughput(l *lab) (plan, error) {
	p := plan{title: fmt.Sprintf("3 nodes, %d clients, zipfian, %s", l.load.Clients, describe(l.load)), notes: []string{
		"Every write is synced. Clients share one TCP connection to each node that they use.",
		`"Via one" and "leader" send all calls to one node, and "direct" each to its key's keeper. The rest spread their clients.`,
	}}
	single := redis()
	if single.start == nil && slices.Contains(l.stores, "redis") {
		fmt.Fprintln(l.log, "neither valkey-server nor redis-server is on the PATH, so that store is left out")
	}
	p.contests = l.raceWorkloads(l.workloadsOr("A", "B", "C", "W"), load.Zipfian,
		viaOne("PogoKV, via one"), direct("PogoKV, direct"), pogokv("PogoKV"), etcdLeader(), etcd(), natsKV(), single)
	return p, nil
}

func planVisitors(l *lab) (plan, error) {
	return plan{
		title: fmt.Sprintf("3 nodes, %d clients, zipfian, %s", l.load.Clients, describe(l.load)),
		notes: []string{
			"Every write is synced. Clients share three visitors, or else one TCP connection to each node.",
			"A visitor sends each call to its key's keeper, and reads the keys of which it has a leased copy from memory.",
		},
		contests: l.raceWorkloads(l.workloadsOr("A", "B", "C", "W"), load.Zipfian, visited("PogoKV, visitors"), pogokv("PogoKV, thin clients"), etcd()),
	}, nil
}

func planUniform(l *lab) (plan, error) {
	return plan{
		title: fmt.Sprintf("3 nodes, %d clients, uniform, %s", l.load.Clients, describe(l.load)), notes: []string{dialled},
		contests: l.raceWorkloads(l.workloadsOr("A"), load.Uniform, pogokv("placement on"), pogokv("placement off", "--placement=off")),
	}, nil
}

func planDurablePut(l *lab) (plan, error) {
	return plan{
		title:    fmt.Sprintf("Embedded, one node, %d goroutines, zipfian, %s", l.load.Clients, describe(l.load)),
		notes:    []string{fmt.Sprintf("Every write is synced. bbolt uses Batch, with MaxBatchSize %d.", l.load.Clients)},
		contests: l.raceWorkloads([]string{"W"}, load.Zipfian, embedded("PogoKV", 0), bolt()),
	}, nil
}

func planNests(l *lab) (plan, error) {
	three, lone := []store{pogokv("PogoKV")}, []store{embedded("PogoKV", 0)}
	for _, nests := range []int{3, 16} {
		name := fmt.Sprint("PogoKV, --nests ", nests)
		three, lone = append(three, pogokv(name, "--nests", fmt.Sprint(nests))), append(lone, embedded(name, nests))
	}
	puts := l.raceWorkloads([]string{"W"}, load.Zipfian, append(lone, bolt())...)
	puts[0].name = "embedded puts"
	return plan{
		title:    fmt.Sprintf("More homes, %d clients, zipfian, %s", l.load.Clients, describe(l.load)),
		notes:    []string{dialled, "The embedded puts go to one node, and all else to three."},
		contests: append(l.raceWorkloads(l.workloadsOr("A", "B", "W"), load.Zipfian, append(three, etcd())...), puts...),
	}, nil
}

func planPut(l *lab) (plan, error) {
	o := l.load
	o.Workload, o.Clients = "W", 1
	follower := etcd()
	follower.name += ", follower"
	follower.start = func(t *turn, nodes int, rtt time.Duration) ([]load.Store, error) {
		conns, err := startEtcd(t, nodes, rtt)
		slices.Reverse(conns)
		return conns, err
	}
	return plan{
		title: "3 nodes, one client, zipfian, " + describe(o),
		notes: []string{"Every write is synced. The client has one TCP connection, to one node."},
		contests: []contest{{"put", l.enter(func(t *turn, s store) ([]figure, error) {
			r, err := s.drive(t, 3, 0, o)
			return []figure{{"median", micros, r.P50}, {"p99", micros, r.P99}, failures(r)}, err
		}, pogokv("PogoKV"), etcdLeader(), follower)}},
	}, nil
}

func planRegional(l *lab) (plan, error) {
	o := l.load
	o.Workload, o.Demand, o.WarmUp = "A", load.Regional, l.settle
	return plan{
		title: fmt.Sprintf("5 nodes %v apart, %d clients, regional, %s", l.rtt, o.Clients, describe(o)),
		notes: []string{dialled, "No client is embedded: each dials the node beside it, with no delay. Proxies delay the links between nodes."},
		contests: []contest{{"A: 50% reads", l.enter(func(t *turn, s store) ([]figure, error) {
			r, err := s.drive(t, 5, l.rtt, o)
			return []figure{
				{"median get", micros, r.Get.P50}, {"median put", micros, r.Put.P50},
				{"median put, in round trips", number, r.Put.P50 / load.InMicros(l.rtt)},
				{"mean", micros, r.Mean}, {"p99", micros, r.P99}, failures(r),
			}, err
		}, pogokv("PogoKV"), etcd())}},
	}, nil
}
