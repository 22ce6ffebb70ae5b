package sim

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/pogokv/pogokv/placement"
)

// roundEvery is how often a real node learns and swarms.
const roundEvery = 250 * time.Millisecond

// An op is one user's request.
type op struct {
	node, key int
	write     bool
}

// A scenario is a sequence of operations and the cluster that serves them.
type scenario struct {
	name           string
	keys           int
	maxCells       int
	rate           int // Operations a second at each node.
	warmUp, length int // Operations; length includes warmUp.
	phase          int // The operations for which the rates stay the same.
	next           func(i int) op
	// rates fills in one key's rates, by node, for the phase that starts with operation i.
	rates func(i, key int, rates []rate)
}

// static is the policy that does not react to operations.
type static struct{}

func (static) served(op) {}
func (static) round()    {}

// run gives the same operations to a cluster under each policy.
func (s scenario) run(ctx context.Context, o Options) (Row, error) {
	homes := make([]int, s.keys)
	rnd := rand.New(rand.NewPCG(o.Seed, 2))
	for key := range homes {
		homes[key] = rnd.IntN(o.Nodes)
	}
	fresh := func() *cluster { return newCluster(homes, o.Nodes) }
	var (
		hashed        = fresh()
		lru           = newCaches(fresh(), func() cache { return newLRU(s.maxCells) })
		fifo          = newCaches(fresh(), func() cache { return newS3FIFO(s.maxCells) })
		ants          = newSwarm(fresh(), placement.Params{MaxCells: s.maxCells, HalfLife: o.HalfLife})
		freeOracle    = &oracle{cluster: fresh(), slots: s.maxCells}
		chargedOracle = &oracle{cluster: fresh(), slots: s.maxCells, charged: true}
	)
	contenders := []contender{
		{hashed, static{}}, {lru.cluster, lru}, {fifo.cluster, fifo}, {ants.cluster, ants},
		{freeOracle.cluster, static{}}, {chargedOracle.cluster, static{}},
	}
	// A round's operations go to one contender after another, which is kinder to the processor's caches.
	perRound := s.rate * o.Nodes / int(time.Second/roundEvery)
	var ops []op
	for i := 0; i < s.length; i += len(ops) {
		if err := ctx.Err(); err != nil {
			return Row{}, err
		}
		for _, c := range contenders {
			if i > 0 && i%perRound == 0 {
				c.policy.round()
				c.renewLeases()
			}
			if i == s.warmUp {
				c.totals = totals{}
			}
		}
		if i%s.phase == 0 {
			ratesOf := func(key int, rates []rate) { s.rates(i, key, rates) }
			freeOracle.plan(ratesOf)
			chargedOracle.plan(ratesOf)
		}
		end := min(s.length, i+perRound-i%perRound, i+s.phase-i%s.phase)
		if i < s.warmUp {
			end = min(end, s.warmUp)
		}
		for ops = ops[:0]; i+len(ops) < end; {
			ops = append(ops, s.next(i+len(ops)))
		}
		for _, c := range contenders {
			c.serveAll(ops)
		}
	}
	measured := float64(s.length - s.warmUp)
	waited := func(c *cluster) float64 { return float64(c.trips) / measured }
	charged := func(c *cluster) float64 { return waited(c) + c.charges/measured }
	costs := func(of func(*cluster) float64, best *oracle) Costs {
		return Costs{FixedHash: of(hashed), LRU: of(lru.cluster), S3FIFO: of(fifo.cluster), Placement: of(ants.cluster), Oracle: of(best.cluster)}
	}
	return Row{
		Workload: s.name, Costs: costs(waited, freeOracle), Charged: costs(charged, chargedOracle),
		LocalReads: float64(ants.localReads) / float64(max(ants.reads, 1)),
		Moves:      1000 * float64(ants.moves) / measured, Copies: 1000 * float64(ants.grants) / measured,
	}, nil
}

// A contender is a cluster with the policy that runs it.
type contender struct {
	*cluster
	policy policy
}

func (c contender) serveAll(ops []op) {
	for _, o := range ops {
		c.serve(o)
		c.policy.served(o)
	}
}
