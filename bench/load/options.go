// Package load is the load generator behind every benchmark. It drives any
// [Store] with the YCSB workloads or a recorded trace, and measures each call.
//
// It usually shares its cores with the servers, so a client does little between
// two calls: it reads the clock once, and neither allocates nor locks. That one
// reading, some tens of nanoseconds, is part of every latency reported.
//
// Of PogoKV it imports only bench/trace.
package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Store is one connection to a database, shared by many clients. To Get, a
// missing key is an error. Put must not change value.
type Store interface {
	Get(ctx context.Context, key string) ([]byte, error)
	Put(ctx context.Context, key string, value []byte) error
}

// A Scanner is a Store that can run workloads E and S. Scan reads the first n cells from
// start on that begin with prefix.
type Scanner interface {
	Scan(ctx context.Context, prefix, start string, n int) error
}

// A Batcher is a Store that can be filled faster than by one Put at a time.
type Batcher interface {
	PutAll(ctx context.Context, keys []string, values [][]byte) error
}

// A Demand says which keys the clients of each Store use.
type Demand string

// The demands.
const (
	Zipfian  Demand = "zipfian"  // All favour the same keys, with exponent 0.99.
	Uniform  Demand = "uniform"  // No key is favoured.
	Regional Demand = "regional" // Each region has its own keys, zipfian, for most of its calls.
	Sun      Demand = "sun"      // Regional, and the keys move on to the next region at each Shift.
)

// The defaults and limits of [Options].
const (
	DefaultKeys      = 20_000
	DefaultClients   = 64
	DefaultValueSize = 256
	DefaultLocality  = 90
	DefaultDuration  = 10 * time.Second

	MaxKeys      = 100_000_000
	maxClients   = 4096
	maxValueSize = 8 << 20
	maxRate      = 100_000_000
	maxDuration  = 365 * 24 * time.Hour
)

// Options describe a run. A zero field takes its default.
type Options struct {
	Workload string `json:"workload"` // A to F as in YCSB, or only writes (W), scans (S) or transfers (T); A.
	Demand   Demand `json:"demand"`   // Zipfian.
	Keys     int    `json:"keys"`
	// Prefix begins every key, and 12 more bytes follow. The default has 12.
	Prefix  string `json:"-"`
	Clients int    `json:"clients"` // Client i uses store i modulo their number.
	// Values are of random bytes, and of a size from ValueSize to ValueSizeMax.
	ValueSize    int `json:"value_size"`
	ValueSizeMax int `json:"value_size_max"`
	// ScanLength is the keys in each scan. With zero, each takes from 1 to 100.
	ScanLength int `json:"scan_length,omitempty"`
	// Rate fixes the calls a second of all clients together. Latency then counts
	// from when a call was due, so a stall shows in every call that it held up.
	// With zero, each client calls again as soon as it has its answer.
	Rate     int           `json:"rate"`
	WarmUp   time.Duration `json:"warm_up_ns"` // Load that comes first and is not counted; none.
	Duration time.Duration `json:"duration_ns"`
	Shift    time.Duration `json:"shift_ns"` // For Sun; a third of Duration.
	Seed     uint64        `json:"seed"`
	// For Regional and Sun, store i is in region i modulo Regions, or else in one of its
	// own. Locality is the percentage of calls that are for the region's own keys.
	Regions  int `json:"regions,omitempty"`
	Locality int `json:"locality"`

	// Timeline fills in [Result.Timeline], for about 1% of a core.
	Timeline bool `json:"-"`
	// Counters, if set, is asked at the ends of each measured period.
	Counters func(context.Context) (Counters, error) `json:"-"`
	// Progress, if set, is given a short line several times a second.
	Progress func(string) `json:"-"`
}

// Counters are running totals that only the database knows.
type Counters struct{ Reads, LocalReads, Moves uint64 }

// Complete fills in the defaults, and reports every field that is out of range.
func (o *Options) Complete() error {
	o.Workload = strings.ToUpper(cmp.Or(o.Workload, "A"))
	o.Demand = cmp.Or(o.Demand, Zipfian)
	o.Keys = cmp.Or(o.Keys, DefaultKeys)
	o.Prefix = cmp.Or(o.Prefix, "bench-00000/")
	o.Clients = cmp.Or(o.Clients, DefaultClients)
	o.ValueSize = cmp.Or(o.ValueSize, DefaultValueSize)
	o.ValueSizeMax = cmp.Or(o.ValueSizeMax, o.ValueSize)
	o.Duration = cmp.Or(o.Duration, DefaultDuration)
	o.Shift = cmp.Or(o.Shift, max(o.Duration/3, time.Millisecond))
	o.Locality = cmp.Or(o.Locality, DefaultLocality)
	errs := []error{
		Within("the locality", o.Locality, 1, 100),
		Within("the number of regions", o.Regions, 0, maxClients),
		Within("the number of keys", o.Keys, 1, MaxKeys),
		Within("the number of clients", o.Clients, 1, maxClients),
		cmp.Or(Within("the value size", o.ValueSize, 1, maxValueSize), Within("the largest value size", o.ValueSizeMax, o.ValueSize, maxValueSize)),
		Within("the length of a scan", o.ScanLength, 0, MaxKeys),
		Within("the rate", o.Rate, 0, maxRate),
		Within("the warm-up", o.WarmUp, 0, maxDuration),
		Within("the duration", o.Duration, time.Millisecond, maxDuration),
		Within("the shift", o.Shift, time.Millisecond, maxDuration),
	}
	if _, ok := o.mix(); !ok {
		errs = append(errs, fmt.Errorf("unknown workload %.20q; choose A, B, C, D, E, F, S, T or W", o.Workload))
	} else if o.Workload == "T" && o.Keys == 1 {
		errs = append(errs, errors.New("workload T needs at least two keys"))
	}
	if !slices.Contains([]Demand{Zipfian, Uniform, Regional, Sun}, o.Demand) {
		errs = append(errs, fmt.Errorf("unknown demand %.20q; choose zipfian, uniform, regional or sun", o.Demand))
	} else if o.Workload == "D" && o.Demand != Zipfian {
		errs = append(errs, errors.New("workload D reads the newest keys, and takes no other demand"))
	}
	return errors.Join(errs...)
}

// Within returns an error that names a setting, if its value is out of range.
func Within[T int | time.Duration](name string, value, least, most T) error {
	if value < least || value > most {
		return fmt.Errorf("%s is %v; it must be from %v to %v", name, value, least, most)
	}
	return nil
}

type kind int

const (
	get kind = iota
	put
	scan
	modify // A get and then a put, timed as one.
	transfer
	kinds
)

// A mix makes a share of its calls of the first kind, and the rest of the second.
type mix struct {
	share         float64
	first, second kind
	inserts       bool // Puts make new keys.
	newest        bool // The newest keys are the most read.
}

func (o *Options) mix() (mix, bool) {
	m, ok := map[string]mix{
		"A": {share: 0.5, first: get, second: put},
		"B": {share: 0.95, first: get, second: put},
		"C": {share: 1, first: get},
		"D": {share: 0.95, first: get, second: put, inserts: true, newest: true},
		"E": {share: 0.95, first: scan, second: put, inserts: true},
		"F": {share: 0.5, first: get, second: modify},
		"S": {share: 1, first: scan},
		"T": {share: 1, first: transfer},
		"W": {share: 1, first: put},
	}[o.Workload]
	return m, ok
}
