// Package bench measures PogoKV on real nodes, with real sockets and files.
package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pogokv/pogokv/bench/load"
	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
)

const (
	maxNodes = 32
	maxRTT   = time.Second
	// startPatience bounds the founding of a cluster.
	startPatience = 2 * time.Minute
)

// A Cluster describes temporary nodes inside this process.
type Cluster struct {
	Nodes        int           `json:"nodes"`
	RTT          time.Duration `json:"rtt_ns"` // Added between any two nodes, or between regions if there are any.
	PlacementOff bool          `json:"placement_off"`
	// Regions is how many regions the nodes are dealt to, each node in a zone of its own.
	Regions int         `json:"regions,omitempty"`
	Survive kv.Survival `json:"survive,omitempty"` // The goal. Empty leaves the default.
}

// Check reports every field that is out of range.
func (c Cluster) Check() error {
	return errors.Join(
		load.Within("the number of nodes", c.Nodes, 1, maxNodes), load.Within("the round trip", c.RTT, 0, maxRTT),
		load.Within("the number of regions", c.Regions, 0, max(c.Nodes, 1)),
	)
}

func (c Cluster) String() string {
	s := "1 node"
	if c.Nodes > 1 {
		s = fmt.Sprintf("%d nodes", c.Nodes)
	}
	if c.Regions == 1 {
		s += " in 1 region"
	} else if c.Regions > 1 {
		s += fmt.Sprintf(" in %d regions", c.Regions)
	}
	if c.RTT > 0 && c.Regions != 1 {
		s += fmt.Sprintf(" %v apart", c.RTT)
	}
	if c.Survive != "" {
		s += ", to survive a " + string(c.Survive)
	}
	if c.PlacementOff {
		s += ", placement off"
	}
	return s
}

// Start founds the cluster. Its settings are the defaults, unless it is too slow
// for them, or adjust changes them. adjust may be nil.
func (c Cluster) Start(ctx context.Context, adjust func(*kv.Config)) (*kvtest.Cluster, error) {
	if err := c.Check(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	regions := kvtest.Regions{Count: c.Regions, Between: c.RTT}
	o := kvtest.Options{Nodes: c.Nodes, RTT: c.RTT, Config: func(i int, config *kv.Config) {
		if c.Regions > 0 && i >= 0 {
			config.Zone = regions.Zone(i)
		}
		config.DisablePlacement = c.PlacementOff
		if c.RTT > 200*time.Millisecond {
			config.Lease = 5 * c.RTT
		}
		if adjust != nil {
			adjust(config)
		}
	}}
	if c.Regions > 0 {
		o.PairRTT = regions.RTT
	}
	nodes, err := kvtest.Start(ctx, o)
	if err == nil && c.Survive != "" {
		if err = Survive(ctx, nodes.DB(0), c.Survive); err != nil {
			return nil, errors.Join(err, nodes.Close())
		}
	}
	return nodes, err
}

// use runs fn on the cluster, and removes that afterwards.
func (c Cluster) use(ctx context.Context, fn func(*kvtest.Cluster) error) error {
	nodes, err := c.Start(ctx, nil)
	if err != nil {
		return err
	}
	return errors.Join(fn(nodes), nodes.Close())
}

// Embedded returns a store for each running node that calls it directly, and a
// function for [load.Options.Counters].
func Embedded(c *kvtest.Cluster) ([]load.Store, func(context.Context) (load.Counters, error)) {
	var stores []load.Store
	var nodes []*kv.DB
	for i := range c.Len() {
		if db := c.DB(i); db != nil {
			stores, nodes = append(stores, Store{db}), append(nodes, db)
		}
	}
	return stores, func(context.Context) (sum load.Counters, _ error) {
		for _, db := range nodes {
			sum = plus(sum, db.Stats())
		}
		return sum, nil
	}
}

func plus(c load.Counters, s kv.Stats) load.Counters {
	return load.Counters{Reads: c.Reads + s.Reads, LocalReads: c.LocalReads + s.LocalReads, Moves: c.Moves + s.MovesIn}
}
