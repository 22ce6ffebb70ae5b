package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/floor"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/replica"
	"github.com/pogokv/pogokv/wire"
)

// Start runs a node. It returns once the node belongs to a cluster and its
// groups are running, which WaitReady takes further. ctx bounds only Start.
func Start(ctx context.Context, o Options) (*Cluster, error) {
	o = o.withDefaults()
	c := &Cluster{
		opts: o, life: newLifetime(o.Logger, o.Hooks),
		changes: newBroadcast(), wakeGossip: newWakeup(), released: make(chan struct{}),
	}
	ctx, cancel := c.life.within(ctx)
	defer cancel()
	if err := c.start(ctx); err != nil {
		c.life.stop(err)
		c.release()
		return nil, c.Err()
	}
	go c.release() // Close waits for it.
	return c, nil
}

func (c *Cluster) start(ctx context.Context) error {
	if err := c.opts.check(); err != nil {
		return err
	}
	rec, err := c.identify()
	if err != nil {
		return err
	}
	serve := c.connect(rec)
	if err := c.warden.follow(c.members.roster()); err != nil {
		return err
	}
	switch {
	case rec.empty():
		serve()
		j := &joiner{opts: c.opts, self: c.self, store: c.store, members: c.members, prober: c.prober, life: c.life, dialledBy: c.gate.dialledBy.Load}
		err = j.run(ctx)
	case rec.Unvetted:
		serve()
		err = c.prober.vetCopy(ctx)
	default:
		if err := c.run(); err != nil {
			return err
		}
		serve()
		return c.prober.checkList(ctx)
	}
	if err != nil {
		return err
	}
	return c.run()
}

// identify opens the directory and settles who this node is.
func (c *Cluster) identify() (rec record, err error) {
	o := c.opts
	if o.Visitor {
		c.self = identity{id: ident.NewVisitor(o.Hooks.Uint64), visitor: true}
		return record{}, nil
	}
	if c.store, err = store.Open(store.Options{Dir: o.Dir, Logger: o.Logger, Hooks: o.Hooks, Memory: o.Memory.Limit, Fatal: c.life.fail}); err != nil {
		return record{}, err
	}
	if rec, err = beginStart(c.store, o); err != nil {
		return record{}, err
	}
	c.self = identity{id: rec.ID, dir: o.Dir, addr: o.Advertise, boot: rec.Boot}
	if o.Listener != nil {
		c.self.nonces = rec.Nonces
	}
	return rec, nil
}

// connect makes the parts that talk to other nodes. The function that it returns
// begins to answer on the port, if there is one.
func (c *Cluster) connect(rec record) (serve func()) {
	o, d := c.opts, dispatcher{c, make(chan struct{}, maxRequests)}
	c.warden = newWarden(o.Identity)
	c.members = newMembership(c.self, o, c.store, rec, c.life, func() {
		if err := c.warden.follow(c.members.roster()); err != nil {
			c.life.fail(err)
		}
		c.spreadChange()
	})
	c.gate = &gate{self: c.self, members: c.members}
	c.gate.clusterID.Store(rec.Settings.Cluster)
	base := wire.Options{Handler: d, Identity: o.Identity, DialContext: o.DialContext, Logger: o.Logger}
	base = o.Memory.Bound(base)
	options := c.gate.wireOptions(base, false)
	c.prober = &prober{self: c.self, options: c.gate.wireOptions(base, true), list: joinList{o.Join, o.LookupHost}, members: c.members, life: c.life}
	c.peers = &peerSet{
		self: c.self, mesh: wire.NewMesh(options, wire.MeshEvents{Up: d.connected, Failed: d.dialFailed}),
		roster: c.members.roster, replaceAfter: o.ReplaceAfter, changes: c.changes, log: o.Logger, byID: map[ident.Node]*peer{},
	}
	if o.Listener == nil {
		return func() {}
	}
	return func() {
		c.life.tasks.Go(func() {
			err := wire.Serve(c.life.ctx, o.Listener, options, d.accepted)
			if c.Err() == nil {
				c.life.fail(fmt.Errorf("the port %s was closed: %w", o.Advertise, cmp.Or(err, errors.New("no cause given"))))
			}
		})
	}
}

// run makes the remaining parts of a node that belongs to a cluster, and opens the gate.
func (c *Cluster) run() error {
	c.settings = c.members.record().Settings
	c.gate.clusterID.Store(c.settings.Cluster)
	c.opts.warnOfIgnored(c.settings, c.members.roster().Floor)
	c.groups = newGroupTable(c.members.roster, c.changes)
	c.observer = &observer{self: c.self, started: time.Now(), members: c.members, peers: c.peers, groups: c.groups, load: &c.load, lowOnSpace: c.store.LowOnSpace}

	handler, newMachine := c.opts.Attach(c)
	c.handler = handler
	if !c.self.visitor {
		if err := c.openGroups(newMachine); err != nil {
			return err
		}
	}
	if c.opts.Listener != nil { // A node with no port is alone, and no copy of it can mislead anyone.
		if err := c.members.markOriginal(); err != nil {
			return err
		}
	}
	c.gossiper = &gossiper{
		self: c.self.id, members: c.members, warden: c.warden, peers: c.peers, groups: c.groups, changes: c.changes, wakeup: c.wakeGossip,
		host: c.Host(), load: &c.load, lowOnSpace: c.store.LowOnSpace, random: rand.New(c.opts.Hooks),
		sent: map[ident.Node]sentState{}, published: map[ident.Nest]groupReport{},
	}
	c.registrar = &registrar{
		self: c.self.id, members: c.members, groups: c.groups, conn: c.peers.conn, ping: c.prober.ping,
		host: c.Host(), changes: c.changes, life: c.life,
	}
	c.readiness = &readiness{observer: c.observer, host: c.Host(), serving: c.serving, ownEntryDone: c.registrar.ownEntryDone.Load}
	c.gate.open.Store(true)
	c.startLoops()
	return nil
}

func (c *Cluster) startLoops() {
	ctx, tasks := c.life.ctx, &c.life.tasks
	tasks.Go(func() { c.peers.run(ctx, c.members.otherAddrs) })
	if len(c.opts.Join) > 0 {
		tasks.Go(func() { c.prober.searchLoop(c.peers.reaches) })
	}
	tasks.Go(func() { c.gossiper.run(ctx) })
	if c.self.visitor {
		return
	}
	cleaner := &cleaner{self: c.self.id, roster: c.members.roster, peers: c.peers, groups: c.groups, host: c.Host(), propose: c.registrar.propose, log: c.opts.Logger}
	tasks.Go(func() { c.watchLag(ctx) })
	tasks.Go(c.members.saveLoop)
	if c.opts.Identity != nil {
		tasks.Go(c.endLapsedRounds)
	}
	tasks.Go(c.registrar.updateOwnEntry)
	tasks.Go(func() { cleaner.run(ctx, c.changes) })
	grower := &grower{observer: c.observer, opts: c.opts, host: c.Host(), propose: c.registrar.propose, life: c.life}
	tasks.Go(func() { grower.run(ctx, c.changes) })
	tasks.Go(func() { c.enforcer.Run(ctx) })
}

func (c *Cluster) openGroups(newMachine func(*replica.Group) replica.Machine) error {
	host, err := replica.Open(replica.Options{
		Dir: c.opts.Dir, Self: c.self.id, Store: c.store, Transport: transport{c.peers},
		NewMachine: withRegistry(newMachine, c.settings.Nests, c.members.adopt), NewCensus: newCensus,
		Logger: c.opts.Logger, Hooks: c.opts.Hooks, Memory: c.opts.Memory.Limit, Fatal: c.life.fail,
		Changed:      c.wakeGossip.wake,
		OldDirectory: func(err error) { c.life.fail(fmt.Errorf("%s: %w (%w)", c.opts.Dir, ErrOldCopy, err)) },
	})
	if err != nil {
		return err
	}
	c.host.Store(host)
	c.enforcer = floor.New(floor.Options{
		Random: c.opts.Hooks,
		Self:   c.self.id, Host: host, ReplaceAfter: c.opts.ReplaceAfter, Logger: c.opts.Logger,
		View: c.observer.floorView, Changed: c.Changed, Serving: c.serving,
		CrashPoint: c.life.crashPoint,
	})
	return checkPortless(c.opts, c.members.roster())
}

func withRegistry(newMachine func(*replica.Group) replica.Machine, founded int, changed func(*registry.Roster)) func(*replica.Group) replica.Machine {
	return func(g *replica.Group) replica.Machine {
		if g.Nest() == ident.Registry {
			return registry.NewMachine(g, founded, changed)
		}
		return newMachine(g)
	}
}

// serving reports whether a group that this node leads is serving.
func (c *Cluster) serving(g *replica.Group) bool {
	return g.Nest() == ident.Registry || c.opts.Serving == nil || c.opts.Serving(g)
}

// newCensus compares a nest's records with its own counts. The registry has only one row.
func newCensus(nest ident.Nest) replica.Census {
	if nest == ident.Registry {
		return nil
	}
	return new(state.Census)
}
