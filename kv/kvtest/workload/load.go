// Package workload runs clients against a cluster while a test breaks it, records
// all that they see, and has package history judge that. "kv bench chaos" uses it
// on real processes, and the simulation under fake time. Like kvtest, it promises
// no compatibility.
//
// A new kind of client is one file that calls register.
package workload

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv"
)

// An Endpoint is a way into the cluster.
type Endpoint struct {
	Name string
	Kind Kind
	DB   *kv.DB
}

// A Kind says what an Endpoint's DB is.
type Kind int

// The kinds of Endpoint.
const (
	Member  Kind = iota // A member, or a thin client of that member alone.
	Visitor             // A visitor.
	Client              // A thin or direct client of several members.
)

// Options describe a load.
type Options struct {
	Seed    uint64
	Journal *Journal
	// Endpoints returns the present ways into the cluster, and never none.
	Endpoints func() []Endpoint
	// Registers is how many keys are read and written at a time; at least 6.
	Registers int
	// Slowdown multiplies the clients' pauses; at least 1.
	Slowdown int
	// Ballast is how many idle keys lie among those that are scanned for snapshots. A few
	// thousand make a scan outgrow its first page.
	Ballast int
	// Workloads names those to run, as DrawWorkloads does. Empty means all.
	Workloads []string
}

// A workload starts its clients on l. It returns a check for when they have
// stopped and the cluster has healed, which is repeated until it passes.
type workload func(ctx context.Context, l *Load) (check func(context.Context) error, err error)

var workloads = map[string]workload{}

func register(name string, w workload) { workloads[name] = w }

// Names returns the names of all workloads, in order.
func Names() []string { return slices.Sorted(maps.Keys(workloads)) }

// DrawWorkloads returns the registers, about a third of the other workloads, and those
// whose keys they read.
func DrawWorkloads(d Dice) []string {
	drawn := map[string]bool{"registers": true}
	for _, name := range Names() {
		if d.IntN(3) == 0 {
			drawn[name] = true
		}
	}
	if drawn["snapshot"] {
		drawn["bank"] = true
	}
	return slices.Sorted(maps.Keys(drawn))
}

// A Load is all the clients of a run. They pace themselves, so that the nodes'
// timers work as they do on a machine with time to spare.
type Load struct {
	options Options
	journal *Journal
	keys    *keySet

	clients  int
	workers  *Group // Stopped before the checks.
	watching *Group // Stopped after them.
	checks   map[string]func(context.Context) error
}

// A client is one goroutine of the load.
type client struct {
	*Load
	Dice
	id       int
	endpoint Endpoint
	usual    time.Duration // A running mean of the calls that did not time out.
	patient  bool          // Its calls wait out elections.
}

// Start starts the workloads.
func Start(ctx context.Context, o Options) (_ *Load, err error) {
	l := &Load{
		options: o, journal: o.Journal, keys: newKeySet(o.Registers),
		workers: NewGroup(ctx), watching: NewGroup(ctx), checks: map[string]func(context.Context) error{},
	}
	for _, name := range Names() {
		if len(o.Workloads) > 0 && !slices.Contains(o.Workloads, name) {
			continue
		}
		if l.checks[name], err = workloads[name](ctx, l); err != nil {
			l.Close()
			return nil, err
		}
	}
	return l, nil
}

func (l *Load) newClient() *client {
	l.clients++
	return &client{Load: l, Dice: NewDice(l.options.Seed, l.clients), id: l.clients - 1}
}

// spawn starts n clients, each of which makes one burst of calls after another,
// at an endpoint that it picks anew each time. The second client is patient.
func (l *Load) spawn(n int, burst func(*client, context.Context)) (ids []int) {
	for i := range n {
		c := l.newClient()
		c.patient = i == 1
		ids = append(ids, c.id)
		l.workers.Go(func() {
			for l.workers.Ctx.Err() == nil {
				c.endpoint = Pick(c.Dice, l.options.Endpoints())
				burst(c, l.workers.Ctx)
			}
		})
	}
	return ids
}

// StopWriting stops all clients but the watchers.
func (l *Load) StopWriting() { l.workers.Stop() }

// Close stops all clients.
func (l *Load) Close() {
	l.workers.Stop()
	l.watching.Stop()
}

// repeat calls step for a burst of about a second, with pauses of the given mean.
// Most clients keep to the timeout, so that a nest without a keeper does not hold
// up their work on the others. On a slow machine the timeout stretches.
func (c *client) repeat(ctx context.Context, pause, timeout time.Duration, step func(context.Context)) {
	if c.patient {
		timeout = 5 * time.Second
	}
	for end := time.Now().Add(c.Between(400*time.Millisecond, 1200*time.Millisecond)); time.Now().Before(end); {
		began := time.Now()
		call, cancel := context.WithTimeout(ctx, max(timeout, min(4*c.usual, time.Second)))
		if step(call); call.Err() == nil {
			c.usual += (time.Since(began) - c.usual) / 8
		}
		cancel()
		if !Sleep(ctx, c.Between(0, 2*pause*time.Duration(c.options.Slowdown))) {
			return
		}
	}
}
