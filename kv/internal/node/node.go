// Package node assembles a running node from its parts, connects them, and takes
// them apart again in the right order. It also passes each incoming request to the
// part that serves it, and runs the background loops that involve several parts.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/balance/ants"
	"github.com/pogokv/pogokv/kv/internal/balance/swarm"
	"github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/clock"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/workers"
	"github.com/pogokv/pogokv/kv/internal/cluster"
	"github.com/pogokv/pogokv/kv/internal/lease/holder"
	"github.com/pogokv/pogokv/kv/internal/lease/hot"
	"github.com/pogokv/pogokv/kv/internal/nest"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/replica"
	"github.com/pogokv/pogokv/kv/internal/route"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
	"github.com/pogokv/pogokv/kv/internal/txn"
	"github.com/pogokv/pogokv/kv/internal/watch"
	"github.com/pogokv/pogokv/placement"
	"github.com/pogokv/pogokv/wire"
)

// Options describe a node.
type Options struct {
	// Cluster has all but Attach and Serving. Its Hooks are not nil.
	Cluster      cluster.Options
	Colony       placement.Params
	PlacementOff bool
	SlowCall     time.Duration // Calls that take this long are logged. Zero means a second.
	// Administer carries out an admin request on this node.
	Administer func(ctx context.Context, n *Node, req front.AdminRequest, out io.Writer) error

	// wrapLocal lets a test stand between the Router and this node's own nests.
	wrapLocal func(localFunc) localFunc
}

// A localFunc serves a request for a nest that this node keeps.
type localFunc func(q *msg.Request, reply func(msg.Reply))

// A Node is a front.Service, most of which is its Router.
type Node struct {
	*route.Router
	Options Options

	watches     *watch.Hub
	coordinator *txn.Coordinator
	front       *front.Server
	reads       *workers.Queue
	members     atomic.Pointer[map[ident.Node]nest.Member]

	checkingSeen atomic.Bool // See checkSeenSoon.

	closing atomic.Bool
	end     context.CancelCauseFunc
	loops   sync.WaitGroup
}

// Start runs a node, and returns when it can serve.
func Start(ctx context.Context, o Options) (*Node, error) {
	n := &Node{Router: new(route.Router), Options: o}
	n.Life, n.end = context.WithCancelCause(context.Background())
	o.Cluster.Attach = n.attach
	o.Cluster.StageNest = state.StageEmpty
	o.Cluster.Serving = func(g *replica.Group) bool { return g.Machine().(*nest.Nest).Serving() }
	c, err := cluster.Start(ctx, o.Cluster)
	if err != nil {
		n.end(fault.ErrClosed)
		n.wait()
		return nil, err
	}
	s := &swarm.Swarm{Router: n.Router, Nest: n.Nest, Direct: n.front.Direct, Round: cmp.Or(o.Cluster.Hooks.Round, swarm.DefaultRound)}
	n.loops.Go(func() { s.Run(n.Life) })
	n.loops.Go(func() { s.Renew(n.Life) })
	n.loops.Go(func() { n.coordinator.RunHandovers(n.Life) })
	n.loops.Go(n.followCluster)
	n.loops.Go(n.watches.Run)
	n.loops.Go(func() { n.Timings.LogSlow(n.Life, cmp.Or(o.Cluster.Logger, slog.New(slog.DiscardHandler))) })
	if err := c.WaitReady(ctx); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	if started := o.Cluster.Hooks.Started; started != nil {
		started(homeControl{c})
	}
	return n, nil
}

// attach builds the parts, once the cluster's settings are known.
func (n *Node) attach(c *cluster.Cluster) (wire.Handler, func(*replica.Group) replica.Machine) {
	settings := c.Settings()
	n.Cluster = c
	n.Clock = cmp.Or(n.Options.Cluster.Hooks.Clock, clock.New(0))
	n.Ants = ants.New(n.Options.Colony, n.Options.PlacementOff)
	n.Holder = holder.New(n.Clock, n.Ants)
	n.KeeperCache = hot.New(n.Clock, int64(c.Memory().Limit.KeeperCache()))
	n.Hints = route.NewHints(func() ident.HomeIndex { return c.Nests().Index })
	n.Sending = budget.NewPool(c.Memory().Limit.Sending())
	n.PageRows = n.Options.Cluster.Hooks.PageRows
	n.Buffers = new(msg.Buffers)
	n.Timings = route.NewTimings(cmp.Or(n.Options.SlowCall, time.Second))
	n.Local = func(q *msg.Request, reply func(msg.Reply)) { n.serve(self{n}, q, reply) }
	if wrap := n.Options.wrapLocal; wrap != nil {
		n.Local = wrap(n.Local)
	}
	n.watches = watch.NewHub(n.Router, func(s msg.Signal) { n.signal(self{n}, s) })
	n.coordinator = txn.New(n.Router, n.Nest, c.CrashPoint)
	n.front = front.NewServer(n, c.Memory(), c.Pass)
	n.members.Store(new(map[ident.Node]nest.Member))

	n.reads = nest.NewReadPool()
	env := &nest.Env{
		Self: c.Self(), Nests: settings.Nests, Lease: settings.Lease,
		Clock: n.Clock, Ants: n.Ants, KeeperCache: n.KeeperCache, Reads: n.reads, BatchRows: n.Options.Cluster.Hooks.BatchRows,
		PinBytes:    n.Options.Cluster.Hooks.PinBytes,
		Large:       nest.LargeWrites{Memory: c.Memory().Limit},
		RecentEdits: n.recentEditsEach(settings.Nests),
		LowOnSpace:  func() bool { return c.Store().LowOnSpace() },
		Members:     func() int { return len(*n.members.Load()) },
		Member:      func(id ident.Node) nest.Member { return (*n.members.Load())[id] },
		Arrived:     func(key string, in ident.Nest) { n.Hints.Learn(key, in) },
		Catalog:     c.Catalog,
		Inquire:     n.coordinator.Inquire,
		Finish:      n.coordinator.Finish,
	}
	return handler{n}, func(g *replica.Group) replica.Machine { return nest.New(env, g) }
}

// followCluster keeps the keepers' list of the members, the hints and the replicas' shares of memory
// up to date, and ends the node's life if the cluster layer stops by itself.
func (n *Node) followCluster() {
	ticker := time.NewTicker(500 * time.Millisecond)
	defer ticker.Stop()
	for {
		changed := n.Cluster.Changed()
		members := map[ident.Node]nest.Member{}
		for _, m := range n.Cluster.View().Members {
			members[m.ID] = nest.Member{Zone: m.Zone, LowOnSpace: m.LowOnSpace}
		}
		n.members.Store(&members)
		n.Hints.Prune()
		n.divideRecentEdits()
		select {
		case <-changed:
		case <-ticker.C:
		case <-n.Life.Done():
			return
		case <-n.Cluster.Done():
			n.end(fmt.Errorf("%w: %w", fault.ErrClosed, n.Cluster.Err()))
			n.Holder.Close()
			return
		}
	}
}

// CachedReads counts the reads that kept cells and copies have served.
func (n *Node) CachedReads() uint64 { return n.KeeperCache.Hits() + n.Holder.Table.Hits() }

// Nest returns this node's replica of a nest, or nil.
func (n *Node) Nest(id ident.Nest) *nest.Nest {
	host := n.Cluster.Host()
	if host == nil || id == ident.Registry {
		return nil
	}
	g := host.Group(id)
	if g == nil {
		return nil
	}
	machine, _ := g.Machine().(*nest.Nest)
	return machine
}

// Keeps implements front.Node.
func (n *Node) Keeps() (kept ident.Share) {
	for _, home := range n.Cluster.Nests().Index {
		if n.Cluster.Keeper(home.Nest) == n.Cluster.Self() {
			kept = kept.With(home.Interval)
		}
	}
	return kept
}

// CutOff implements front.Node.
func (n *Node) CutOff() bool {
	return !slices.ContainsFunc(n.Cluster.Nests().Open, func(id ident.Nest) bool {
		return n.Cluster.ReachesMajority(id) || n.Cluster.Keeper(id) != n.Cluster.Self() && n.Cluster.ReachesKeeper(id)
	})
}

// Watch implements front.Service.
func (n *Node) Watch(ctx context.Context, keys cell.Range, yield func(cell.Event) bool) error {
	return n.watches.Watch(ctx, keys, yield)
}

// Administer implements front.Service.
func (n *Node) Administer(ctx context.Context, req front.AdminRequest, out io.Writer) error {
	if n.Life.Err() != nil {
		return context.Cause(n.Life)
	}
	ctx, cancel := n.within(ctx)
	defer cancel()
	err := n.Options.Administer(ctx, n, req, out)
	if errors.Is(err, context.Canceled) && n.Life.Err() != nil {
		return context.Cause(n.Life)
	}
	return err
}

// within returns a context that ends with ctx or with the node.
func (n *Node) within(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(n.Life, cancel)
	return ctx, func() { stop(); cancel() }
}

// ServeClients serves thin clients on l, with full rights, until ctx or the node
// ends.
func (n *Node) ServeClients(ctx context.Context, l net.Listener) error {
	ctx, cancel := n.within(ctx)
	defer cancel()
	return wire.Serve(ctx, l, n.Cluster.Memory().Bound(wire.Options{
		Hello: func() wire.Hello {
			return wire.Hello{Role: wire.RoleMember, Cluster: n.Cluster.Settings().Cluster, Node: uint64(n.Cluster.Self())}
		},
		Handler: n.front,
		Logger:  n.Options.Cluster.Logger,
	}), func(*wire.Conn) {})
}
