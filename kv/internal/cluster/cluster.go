// Package cluster makes a node part of a cluster: its identity, founding and
// joining, its connections, and gossip of the roster and of who keeps each
// nest. It owns the store, the replica host and the port, and knows nothing of
// cells. It may import codec, fault, floor, ident, hooks, registry, replica,
// store, placement and wire.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/floor"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/replica"
	"github.com/pogokv/pogokv/wire"
)

// A Cluster is one node's part in a cluster. It is safe for concurrent use.
type Cluster struct {
	opts Options
	log  *slog.Logger

	// Set before the node answers anyone.
	self   ident.Node
	boot   uint64
	nonces []uint64
	store  *store.Store
	mesh   *wire.Mesh

	// Set before running.
	settings Settings
	handler  wire.Handler
	enforcer *floor.Enforcer
	started  time.Time

	running   atomic.Bool // Until then only probes are let in.
	renaming  atomic.Bool // A change of name, zone or address may be on its way.
	clusterID atomic.Uint64
	host      atomic.Pointer[replica.Host]
	roster    atomic.Pointer[registry.Roster] // Written with mu held.
	keepers   []atomic.Uint64                 // By slot.
	nearest   atomic.Uint64
	changed   atomic.Pointer[chan struct{}]

	ctx       context.Context // Ends when the node stops; its cause says why.
	stop      context.CancelCauseFunc
	tasks     sync.WaitGroup
	requests  chan struct{} // One token for each request being answered.
	closeOnce sync.Once
	released  chan struct{}
	closeErr  error // Set before released is closed.

	wakeSaver, wakeGossip chan struct{}

	// mu may be taken with a group's lock held, never the other way round.
	mu              sync.Mutex
	rec             record
	unsaved         bool
	contactsVersion int
	peers           map[ident.Node]*peer
	reports         []report // By slot.
	sent            []report // By slot: what the peers were last told of the nests that we keep.
	claimed         string   // While the node is empty: a member that dialled it.
	pace            uint32   // As announced,
	patron          bool     // like this.
}

// Start runs a node. It returns once the node belongs to a cluster and its
// groups are running, which WaitReady takes further. ctx bounds only Start.
func Start(ctx context.Context, o Options) (*Cluster, error) {
	o = o.withDefaults()
	c := &Cluster{
		opts: o, log: o.Logger,
		requests:   make(chan struct{}, maxRequests),
		released:   make(chan struct{}),
		wakeSaver:  make(chan struct{}, 1),
		wakeGossip: make(chan struct{}, 1),
		peers:      map[ident.Node]*peer{},
	}
	c.ctx, c.stop = context.WithCancelCause(context.Background())
	c.changed.Store(new(make(chan struct{})))
	c.roster.Store(&registry.Roster{})
	c.tasks.Go(c.awaitCrash)

	ctx, cancel := c.within(ctx)
	defer cancel()
	if err := c.start(ctx); err != nil {
		c.stop(err)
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
	if err := c.identify(); err != nil {
		return err
	}
	c.mesh = wire.NewMesh(c.wireOptions(false, c.admit), wire.MeshEvents{Up: c.peerUp, Failed: c.dialFailed})
	if !c.rec.empty() && !c.rec.Unvetted {
		if err := c.run(); err != nil {
			return err
		}
		c.serve()
		return c.checkList(ctx)
	}
	unvetted := c.rec.Unvetted
	c.clusterID.Store(c.rec.Settings.Cluster)
	c.serve()
	if unvetted {
		if err := c.vetCopy(ctx); err != nil {
			return err
		}
		return c.run()
	}
	if err := c.enter(ctx); err != nil {
		return err
	}
	return c.run()
}

// identify opens the directory and settles who this node is.
func (c *Cluster) identify() (err error) {
	o := c.opts
	if o.Visitor {
		c.self = ident.NewVisitor(o.Hooks.Uint64)
		return nil
	}
	if c.store, err = store.Open(store.Options{Dir: o.Dir, Logger: c.log, Hooks: o.Hooks, Fatal: c.fail}); err != nil {
		return err
	}
	if c.rec, err = readRecord(c.store); err != nil {
		return err
	}
	if err := c.rec.usable(o.Dir); err != nil {
		return err
	}
	if c.rec.ID == 0 {
		c.rec.ID = ident.NewMember(o.Hooks.Uint64)
	}
	if !c.rec.empty() {
		c.roster.Store(c.rec.Roster)
	}
	c.self = c.rec.ID
	if o.Listener == nil {
		// Nobody will hear of this start, so it need not be counted.
		c.boot = c.rec.Boot
		return c.checkAlone()
	}
	// Starts that only wait are counted once, or they would push out the nonces
	// by which an old copy is known.
	if !c.rec.Unvetted {
		c.rec.nextBoot()
		c.rec.Unvetted = c.rec.isCopyIn(o.Dir) && len(c.roster.Load().Members) > 1
	}
	c.boot, c.nonces = c.rec.Boot, c.rec.Nonces
	return c.save()
}

func (c *Cluster) checkAlone() error {
	if n := len(c.roster.Load().Members); n > 1 && c.opts.Listener == nil && !c.opts.Visitor {
		return fmt.Errorf("%w: %s belongs to a cluster of %d members and cannot be opened without a port; start it with `kv serve` or an address to listen on, and reach it by that address",
			fault.ErrInvalid, c.opts.Dir, n)
	}
	return nil
}

// run starts the groups and loops of a node that belongs to a cluster.
func (c *Cluster) run() error {
	c.mu.Lock()
	c.settings, c.started = c.rec.Settings, time.Now()
	c.reports = make([]report, c.settings.Nests+1)
	for slot := range c.reports {
		c.reports[slot].Nest = c.nestAt(slot)
	}
	c.sent = make([]report, len(c.reports))
	c.keepers = make([]atomic.Uint64, len(c.reports))
	c.mu.Unlock()
	c.clusterID.Store(c.settings.Cluster)
	c.warnOfIgnored()

	handler, newMachine := c.opts.Attach(c)
	c.handler = handler
	if !c.opts.Visitor {
		if err := c.openGroups(newMachine); err != nil {
			return err
		}
		if err := c.noteOriginal(); err != nil {
			return err
		}
	}
	c.running.Store(true)
	c.tasks.Go(c.gossipLoop)
	if len(c.opts.Join) > 0 {
		c.tasks.Go(c.searchLoop)
	}
	if !c.opts.Visitor {
		c.tasks.Go(c.saveLoop)
		c.renaming.Store(true)
		c.tasks.Go(c.announce)
		c.tasks.Go(c.tidyLoop)
		c.tasks.Go(func() { c.enforcer.Run(c.ctx) })
	}
	return nil
}

func (c *Cluster) openGroups(newMachine func(*replica.Group) replica.Machine) error {
	host, err := replica.Open(replica.Options{
		Dir: c.opts.Dir, Self: c.self, Store: c.store, Transport: transport{c},
		NewMachine: withRegistry(newMachine, c.adopt),
		Logger:     c.log, Hooks: c.opts.Hooks, Fatal: c.fail,
		Changed: func() { nudge(c.wakeGossip) },
		Stale:   func(err error) { c.fail(fmt.Errorf("%s: %w (%w)", c.opts.Dir, ErrOldCopy, err)) },
	})
	if err != nil {
		return err
	}
	c.host.Store(host)
	c.enforcer = floor.New(floor.Options{
		Random: c.opts.Hooks,
		Self:   c.self, Host: host, ReplaceAfter: c.opts.ReplaceAfter, Logger: c.log,
		Survey: c.survey, Changed: c.Changed, Serving: c.serving,
		Point: c.point,
	})
	return c.checkAlone()
}

func withRegistry(newMachine func(*replica.Group) replica.Machine, changed func(*registry.Roster)) func(*replica.Group) replica.Machine {
	return func(g *replica.Group) replica.Machine {
		if g.Nest() == ident.Registry {
			return registry.NewMachine(g, changed)
		}
		return newMachine(g)
	}
}

// serving reports whether a group that this node leads is serving.
func (c *Cluster) serving(g *replica.Group) bool {
	return g.Nest() == ident.Registry || c.opts.Serving == nil || c.opts.Serving(g)
}

// point passes a crash point, and stops the node if that says so.
func (c *Cluster) point(name string) error {
	err := c.opts.Hooks.At(name)
	if err != nil {
		c.fail(err)
	}
	return err
}

func (c *Cluster) awaitCrash() {
	select {
	case <-c.opts.Hooks.Crash:
		c.stop(errors.New("the node was made to crash"))
	case <-c.ctx.Done():
	}
}

// fail stops the node for good. It never blocks.
func (c *Cluster) fail(err error) {
	if c.ctx.Err() == nil {
		c.log.Error("stopping", "cause", err)
	}
	c.stop(err)
}

// within returns a context that ends with ctx or with the node.
func (c *Cluster) within(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	unhook := context.AfterFunc(c.ctx, func() { cancel(c.Err()) })
	return ctx, func() { unhook(); cancel(nil) }
}

// Self returns this node's id.
func (c *Cluster) Self() ident.Node { return c.self }

// Addr returns the address that this node advertises, or "" if it has no port.
func (c *Cluster) Addr() string { return c.opts.Advertise }

// Settings returns what was fixed when the cluster was made.
func (c *Cluster) Settings() Settings { return c.settings }

// Store returns nil for a visitor.
func (c *Cluster) Store() *store.Store { return c.store }

// Host returns nil for a visitor, and until the groups are open.
func (c *Cluster) Host() *replica.Host { return c.host.Load() }

// Conn returns the connection to n, or nil. It takes no lock.
func (c *Cluster) Conn(n ident.Node) *wire.Conn { return c.mesh.Conn(uint64(n)) }

// Changed returns a channel that is closed at the next change of a keeper, a
// configuration, a connection or the roster. It takes no lock.
func (c *Cluster) Changed() <-chan struct{} { return *c.changed.Load() }

func (c *Cluster) notify() { close(*c.changed.Swap(new(make(chan struct{})))) }

// Done is closed when the node stops, for whatever reason.
func (c *Cluster) Done() <-chan struct{} { return c.ctx.Done() }

// Err says why the node stopped: fault.ErrClosed after Close, nil while it runs.
func (c *Cluster) Err() error { return context.Cause(c.ctx) }

func nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// pause waits for d or for wake, which may be nil, and reports whether ctx is
// still alive.
func pause(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
