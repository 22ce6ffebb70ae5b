package sim

import (
	"context"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/sim/memnet"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

func init() {
	register(networkFaults, "isolate", func(l *lane, _ context.Context) error { return l.partition(l.someHosts(1)) })
	register(networkFaults, "split", func(l *lane, _ context.Context) error { return l.partition(l.someHosts(2 + l.IntN(3))) })
	register(networkFaults, "isolate a keeper", (*lane).isolateKeeper)
	register(networkFaults, "one-way cut", (*lane).cutOneWay)
	register(networkFaults, "late replies", (*lane).lateReplies)
	register(networkFaults, "cut routes", (*lane).cutRoutes)
	register(networkFaults, "delay", (*lane).delayRoutes)
	register(networkFaults, "firewall", (*lane).firewall)
	register(networkFaults, "reset", (*lane).resetConnections)
}

// hosts returns the names of the staying members, the visitor and the clients.
func (l *lane) hosts() (names []string) {
	for _, i := range l.members.staying() {
		names = append(names, l.Name(i))
	}
	for _, e := range l.others {
		names = append(names, e.Name)
	}
	return names
}

// someHosts picks n hosts, of which the first is a member or the visitor.
func (l *lane) someHosts(n int) []string {
	all := l.hosts()
	picked := []string{workload.Pick(l.Dice, all[:len(all)-len(l.others)+1])}
	for len(picked) < n {
		picked = append(picked, workload.Pick(l.Dice, all))
	}
	return picked
}

// someRoutes picks each route with a chance of one in n.
func (l *lane) someRoutes(n int) (routes []memnet.Route, hits func(memnet.Route) bool) {
	for _, from := range l.hosts() {
		for _, to := range l.hosts() {
			if from != to && l.IntN(n) == 0 {
				routes = append(routes, memnet.Route{From: from, To: to})
			}
		}
	}
	return routes, func(r memnet.Route) bool { return slices.Contains(routes, r) }
}

// impair puts routes in a condition for a while.
func (l *lane) impair(hits func(memnet.Route) bool, c memnet.Condition, format string, args ...any) error {
	lasts := l.lasting()
	l.journal.Tell(format+" for %v", append(args, lasts)...)
	defer l.Network.Impair(hits, c)()
	time.Sleep(lasts)
	return nil
}

func (l *lane) partition(side []string) error {
	return l.impair(memnet.Across(side...), memnet.Condition{Cut: true}, "cutting off %v", side)
}

// isolateKeeper cuts off a member that keeps a nest, at times with the visitor, who
// then still hears from the old keeper while the others elect a new one.
func (l *lane) isolateKeeper(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	at, err := workload.Pick(l.Dice, l.endpoints()).DB.Where(ctx, "counter")
	if err != nil {
		return nil // Another fault is in the way.
	}
	return l.partition([]string{at.Keeper, "visitor"}[:1+l.IntN(2)])
}

func (l *lane) cutOneWay(context.Context) error {
	host := l.someHosts(1)[0]
	if l.IntN(2) == 0 {
		return l.impair(func(r memnet.Route) bool { return r.From == host }, memnet.Condition{Cut: true}, "cutting what %s sends", host)
	}
	return l.impair(func(r memnet.Route) bool { return r.To == host }, memnet.Condition{Cut: true}, "cutting what %s receives", host)
}

// lateReplies holds up what a host receives, then cuts what it sends, and a lease
// later lets the old replies in. They must not give it a lease that others think over.
func (l *lane) lateReplies(context.Context) error {
	host := l.someHosts(1)[0]
	l.journal.Tell("holding up what %s receives", host)
	letIn := l.Network.Impair(func(r memnet.Route) bool { return r.To == host }, memnet.Condition{Cut: true})
	time.Sleep(l.shape.Lease / 3)
	defer l.Network.Impair(func(r memnet.Route) bool { return r.From == host }, memnet.Condition{Cut: true})()
	time.Sleep(l.Between(l.shape.Lease/2, l.shape.Lease*3/2))
	l.journal.Tell("letting it in, while %s can send nothing", host)
	letIn()
	time.Sleep(l.shape.Lease)
	return nil
}

func (l *lane) cutRoutes(context.Context) error {
	routes, hits := l.someRoutes(5)
	return l.impair(hits, memnet.Condition{Cut: true}, "cutting %v", routes)
}

func (l *lane) delayRoutes(context.Context) error {
	routes, hits := l.someRoutes(2)
	delay := l.someDelay()
	return l.impair(hits, memnet.Condition{Delay: delay}, "delaying %v by %v", routes, delay)
}

// firewall makes a running node look dead to the others, who then elect at once,
// while the node itself still has its leases.
func (l *lane) firewall(context.Context) error {
	host, lasts := l.someHosts(1)[0], l.lasting()
	l.journal.Tell("firewalling %s for %v", host, lasts)
	defer l.Network.Impair(memnet.Across(host), memnet.Condition{Refused: true})()
	l.Network.Reset(memnet.Across(host))
	time.Sleep(lasts)
	return nil
}

func (l *lane) resetConnections(context.Context) error {
	for range 5 {
		routes, hits := l.someRoutes(3)
		l.journal.Tell("resetting %v", routes)
		l.Network.Reset(hits)
		time.Sleep(l.Between(0, 300*time.Millisecond))
	}
	return nil
}
