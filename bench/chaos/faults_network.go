package chaos

import (
	"context"
	"slices"
	"time"

	"github.com/pogokv/pogokv/bench/chaos/internal/proxy"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

func networkFaults() []fault {
	return []fault{
		{"partition", (*nemesis).partition},
		{"one-way", (*nemesis).oneWay},
		{"broken-links", (*nemesis).breakLinks},
		{"firewall", (*nemesis).firewall},
		{"firewall", (*nemesis).firewall},
		{"firewall", (*nemesis).firewall},
		{"delay", (*nemesis).delay},
		{"reset", (*nemesis).reset},
		{"surge", (*nemesis).surge},
	}
}

// weather makes the network bad for a time. begun runs once it is.
func (n *nemesis) weather(ctx context.Context, w proxy.Weather, begun func(lasts time.Duration)) error {
	lasts := n.pastLease()
	n.fair.Lock()
	defer n.fair.Unlock()
	if err := n.network.Set(w); err != nil {
		return err
	}
	begun(lasts)
	workload.Sleep(ctx, lasts)
	return n.network.Set(proxy.Weather{})
}

// routes returns those between members and visitors of which keep approves.
func (n *nemesis) routes(keep func(proxy.Route) bool) map[proxy.Route]bool {
	routes, endpoints := map[proxy.Route]bool{}, n.parties()
	for _, from := range endpoints {
		for _, to := range endpoints {
			if r := (proxy.Route{From: from.name, To: to.name}); from != to && keep(r) {
				routes[r] = true
			}
		}
	}
	return routes
}

// minority picks from one to three members and visitors.
func (n *nemesis) minority() (names []string) {
	for range 1 + n.IntN(3) {
		names = append(names, workload.Pick(n.Dice, n.parties()).name)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// fork returns dice for choices whose number depends on timing, so that the
// faults after them are the same in each run of a seed.
func (n *nemesis) fork() workload.Dice { return workload.NewDice(n.Uint64(), 0) }

func (n *nemesis) partition(ctx context.Context) error {
	side := n.minority()
	cut := n.routes(func(r proxy.Route) bool { return slices.Contains(side, r.From) != slices.Contains(side, r.To) })
	return n.weather(ctx, proxy.Weather{Cut: cut}, func(lasts time.Duration) {
		n.journal.Tell("cutting off %v for %v", side, lasts)
	})
}

func (n *nemesis) oneWay(ctx context.Context) error {
	side, mute := n.minority(), n.IntN(2) == 0
	cut := n.routes(func(r proxy.Route) bool {
		return slices.Contains(side, r.From) == mute && slices.Contains(side, r.To) != mute
	})
	return n.weather(ctx, proxy.Weather{Cut: cut}, func(lasts time.Duration) {
		n.journal.Tell("making %v %s for %v", side, map[bool]string{true: "mute", false: "deaf"}[mute], lasts)
	})
}

// breakLinks leaves nodes that reach a third but not each other.
func (n *nemesis) breakLinks(ctx context.Context) error {
	d := n.fork()
	cut := n.routes(func(proxy.Route) bool { return d.IntN(6) == 0 })
	return n.weather(ctx, proxy.Weather{Cut: cut}, func(lasts time.Duration) {
		n.journal.Tell("cutting %v for %v", cut, lasts)
	})
}

// firewall makes a live member look dead: its connections are reset and dials of
// it refused. The others hold elections at once, while its leases still run.
func (n *nemesis) firewall(ctx context.Context) error {
	name := workload.Pick(n.Dice, n.members()).Name
	touches := func(r proxy.Route) bool { return r.From == name || r.To == name }
	return n.weather(ctx, proxy.Weather{Cut: n.routes(touches), Refusing: name}, func(lasts time.Duration) {
		n.network.Reset(touches)
		n.journal.Tell("firewalling %s for %v", name, lasts)
	})
}

func (n *nemesis) delay(ctx context.Context) error {
	d, longest := n.fork(), workload.Pick(n.Dice, []time.Duration{10 * time.Millisecond, 50 * time.Millisecond, 400 * time.Millisecond})
	delays := map[proxy.Route]time.Duration{}
	n.routes(func(r proxy.Route) bool {
		delays[r] = max(0, d.Between(-longest, longest))
		return false
	})
	return n.weather(ctx, proxy.Weather{Delay: delays}, func(lasts time.Duration) {
		n.journal.Tell("delaying half of the routes by up to %v for %v", longest, lasts)
	})
}

func (n *nemesis) reset(ctx context.Context) error {
	d := n.fork()
	n.journal.Tell("resetting connections")
	for range 8 {
		n.network.Reset(func(proxy.Route) bool { return d.IntN(4) == 0 })
		workload.Sleep(ctx, d.Between(0, 200*time.Millisecond))
	}
	return nil
}
