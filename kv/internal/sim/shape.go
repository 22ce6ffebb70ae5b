package sim

import (
	"hash/fnv"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/sim/memnet"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

// replaceAfter is short, so that some faults outlast it and replicas are rebuilt.
const replaceAfter = 2 * time.Second

// A shape is what a seed decides about a cluster and its load.
type shape struct {
	Seed         uint64
	Nodes, Nests int
	Lease        time.Duration
	// MaxDelay bounds the delay of the routes, each of which has its own.
	MaxDelay time.Duration
	// BadClocks run up to 5% fast or slow.
	BadClocks bool
	// SmallBuffers make flushes, cuts of the log and snapshots frequent.
	SmallBuffers bool
	// RealDisk keeps the files off the memory file system, which has no io_uring.
	RealDisk bool
	Secured  bool
	MaxCells int

	Registers int
	// PageRows is the size of a scan's pages. Zero leaves them so large that none needs a pin.
	PageRows int
	// Regions is how many regions the members are dealt to, each in a zone of its own, or zero.
	Regions int
	// SurviveZone is the goal at the start.
	SurviveZone bool
	// Workloads are the kinds of client. Empty means all.
	Workloads []string
}

// The streams of a seed. The clients of the load have the positive ones.
const (
	shapeStream = -1 - iota
	clockStream
	trapStream
	firstLaneStream
)

func drawShape(seed uint64) shape {
	const ms = time.Millisecond
	d := workload.NewDice(seed, shapeStream)
	s := shape{
		Seed:  seed,
		Nodes: workload.Pick(d, []int{1, 3, 3, 3, 3, 3, 4, 4, 4, 5}),
		Nests: workload.Pick(d, []int{1, 1, 2, 3, 5}),
		// The longest lease outlasts an election, so the next keeper must wait it out.
		Lease:        workload.Pick(d, []time.Duration{400 * ms, 1000 * ms, 2500 * ms}),
		MaxDelay:     workload.Pick(d, []time.Duration{ms / 2, 3 * ms, 10 * ms}),
		BadClocks:    d.IntN(2) == 0,
		SmallBuffers: d.IntN(4) > 0,
		RealDisk:     d.IntN(20) == 0,
		Secured:      d.IntN(20) == 0,
		MaxCells:     workload.Pick(d, []int{6, 100}),
		Registers:    workload.Pick(d, []int{6, 12}),
		PageRows:     workload.Pick(d, []int{0, 4, 4}),
		Regions:      workload.Pick(d, []int{0, 0, 0, 0, 2, 3}),
		SurviveZone:  d.IntN(2) == 0,
	}
	// A schedule costs by its clients, and most bugs need few kinds of them.
	if seed%10 != 0 {
		s.Workloads = workload.DrawWorkloads(d)
	}
	return s
}

var clusterSecret = sync.OnceValue(kv.NewSecret)

func (s shape) secret() string {
	if !s.Secured {
		return ""
	}
	return clusterSecret()
}

// delay is the usual delay of a route.
func (s shape) delay(r memnet.Route) time.Duration {
	h := fnv.New64a()
	h.Write([]byte(r.From + ">" + r.To))
	delay := s.MaxDelay/10 + time.Duration((h.Sum64()^s.Seed*0x9e3779b97f4a7c15)%uint64(s.MaxDelay*9/10))
	if s.Regions > 0 {
		delay += s.regions().RTT(kvtest.NodeOf(r.From), kvtest.NodeOf(r.To)) / 2
	}
	return delay
}

func (s shape) regions() kvtest.Regions {
	return kvtest.Regions{Count: s.Regions, Between: 20 * time.Millisecond}
}

// options make placement and repair eager.
func (s *schedule) options() story.Options {
	s.clocks, s.trap = newClocks(s.shape), newTrap(s.shape.Seed)
	return story.Options{
		Nodes: s.shape.Nodes, Nests: s.shape.Nests, Seed: s.shape.Seed, Network: memnet.New(s.shape.delay), Point: s.trap.pass,
		Config: func(i int, c *kv.Config) {
			if s.shape.Regions > 0 && i >= 0 {
				c.Zone = s.shape.regions().Zone(i)
			}
			c.Lease, c.ReplaceAfter, c.Secret = s.shape.Lease, replaceAfter, s.shape.secret()
			c.MaxCells, c.HalfLife = s.shape.MaxCells, time.Second
		},
		Hooks: func(i int, h *kvtest.Hooks) {
			h.BatchRows, h.Started = batchRows, func(c hooks.HomeControl) { s.homes.set(i, c) }
			h.PageRows = s.shape.PageRows
			if h.Clock, h.Round = s.clocks.start(i), 150*time.Millisecond; s.shape.SmallBuffers {
				h.FlushBytes, h.SegmentBytes, h.RetainBytes = 16<<10, 4<<10, 4<<10
			}
		},
	}
}
