package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pogokv/pogokv/bench/chaos/internal/fleet"
	"github.com/pogokv/pogokv/bench/chaos/internal/proxy"
	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/history"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

// These settings make placement and repair eager.
const (
	maxCells     = 24
	halfLife     = time.Second
	replaceAfter = 2 * time.Second
	visitors     = 2
)

// A cluster is the system under test. One goroutine changes its members.
type cluster struct {
	journal *workload.Journal
	network *proxy.Network
	fleet   *fleet.Fleet
	lease   time.Duration
	pollers *workload.Group

	placementOff bool

	mu        sync.Mutex
	endpoints []*endpoint
	counts    map[*os.Process]kv.Stats // The latest word from each.
}

// An endpoint is a way into the cluster. Thin clients bypass the proxy, and so
// still reach a member that is cut off.
type endpoint struct {
	kind workload.Kind
	name string
	db   *kv.DB
	node *fleet.Node // Nil unless it leads to one member.
}

// forLoad returns the endpoints as the load wants them.
func (c *cluster) forLoad() (all []workload.Endpoint) {
	for _, e := range c.allEndpoints() {
		all = append(all, workload.Endpoint{Name: e.name, Kind: e.kind, DB: e.db})
	}
	return all
}

func startCluster(ctx context.Context, o Options, dir string, j *workload.Journal) (_ *cluster, err error) {
	c := &cluster{journal: j, network: proxy.New(o.RTT / 2), placementOff: o.PlacementOff, counts: map[*os.Process]kv.Stats{}}
	// With the longest, an election can be over before the old keeper's lease is.
	c.lease = []time.Duration{time.Second, 500 * time.Millisecond, 1500 * time.Millisecond}[o.Seed%3]
	// From one home or two, a cluster makes nests and hands homes over as it grows past the floor.
	homes := []int{1, o.Nodes + 3, 2, 1}[o.Seed%4]
	placement := "on"
	if o.PlacementOff {
		placement = "off"
	}
	c.fleet, err = fleet.New(fleet.Options{Binary: o.Binary, Dir: dir, Fronted: true, Exited: c.exited, Flags: []string{
		"--nests", fmt.Sprint(homes), "--lease", c.lease.String(), "--replace-after", replaceAfter.String(),
		"--max-cells", fmt.Sprint(maxCells), "--half-life", halfLife.String(), "--placement", placement,
	}})
	if err != nil {
		return nil, err
	}
	c.pollers = workload.NewGroup(ctx)
	c.pollers.Go(func() { j.Pulse(c.pollers.Ctx) })
	defer func() {
		if err != nil {
			c.close()
		}
	}()
	j.Tell("starting %d nodes with a lease of %v", o.Nodes, c.lease)
	nodes := make([]*fleet.Node, o.Nodes)
	for i := range nodes {
		if nodes[i], err = c.fleet.Add(); err != nil {
			return nil, err
		}
	}
	if err := c.admit(ctx, nodes, nodes); err != nil {
		return nil, err
	}
	for i := range visitors {
		if err := c.visit(ctx, fmt.Sprintf("v%d", i+1)); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *cluster) close() {
	c.pollers.Stop()
	endpoints := c.allEndpoints()
	for _, d := range endpoints {
		d.db.Close()
	}
	c.fleet.Close()
	c.network.Close()
}

func (c *cluster) exited(n *fleet.Node, expected bool, how error) {
	c.network.Down(n.Name)
	if !expected {
		c.journal.Tell("%s has exited by itself", n.Name)
		c.journal.Violate(history.Violation{Check: "node exited", Detail: fmt.Sprintf("%s (%v): %s", n.Name, how, n.LastWords())})
	}
}

func (c *cluster) start(nodes, list []*fleet.Node) error {
	for _, n := range nodes {
		if err := errors.Join(c.network.Up(n.Name, n.Advertise, n.Listen), n.Start(list)); err != nil {
			return err
		}
	}
	return nil
}

// restart starts members again, and does not wait for them.
func (c *cluster) restart(nodes ...*fleet.Node) error { return c.start(nodes, c.members()) }

// admit starts new nodes, and opens an endpoint to each when it is ready.
func (c *cluster) admit(ctx context.Context, nodes, list []*fleet.Node) error {
	if err := c.start(nodes, list); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, workload.Patience)
	defer cancel()
	for _, n := range nodes {
		if err := n.Ready(ctx); err != nil {
			return workload.Blame("join", err)
		}
		db, err := kv.Dial(ctx, kv.DialConfig{Addrs: []string{n.Listen}})
		if err != nil {
			return workload.Blame("join", err)
		}
		d := &endpoint{workload.Member, n.Name, db, n}
		c.open(d)
		c.pollers.Go(func() {
			for db.Err() == nil && workload.Sleep(c.pollers.Ctx, time.Second) {
				c.count(c.pollers.Ctx, d)
			}
		})
	}
	return workload.Blame("join", c.redial(ctx))
}

// redial replaces the direct client with one that knows the present members.
func (c *cluster) redial(ctx context.Context) error {
	config := kv.DialConfig{Direct: true}
	for _, n := range c.members() {
		config.Addrs = append(config.Addrs, n.Listen)
	}
	db, err := kv.Dial(ctx, config)
	if err != nil {
		return err
	}
	c.shut(func(d *endpoint) bool { return d.kind == workload.Client })
	c.open(&endpoint{kind: workload.Client, name: "direct", db: db})
	return nil
}

func (c *cluster) visit(ctx context.Context, name string) error {
	config := kv.Config{
		Visitor: true, MaxCells: maxCells, HalfLife: halfLife, DisablePlacement: c.placementOff,
		DialContext: c.network.Dialer(name),
	}
	for _, n := range c.members() {
		config.Join = append(config.Join, n.Advertise)
	}
	ctx, cancel := context.WithTimeout(ctx, workload.Patience)
	defer cancel()
	db, err := kv.Open(ctx, config)
	if err == nil {
		c.open(&endpoint{kind: workload.Visitor, name: name, db: db})
	}
	return err
}

func (c *cluster) open(d *endpoint) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endpoints = append(slices.Clip(c.endpoints), d)
}

// forget closes the endpoint of a node that is no longer a member.
func (c *cluster) forget(n *fleet.Node) { c.shut(func(d *endpoint) bool { return d.node == n }) }

// shut closes the first endpoint that is picked, if any is.
func (c *cluster) shut(picked func(*endpoint) bool) {
	c.mu.Lock()
	i := slices.IndexFunc(c.endpoints, picked)
	if i < 0 {
		c.mu.Unlock()
		return
	}
	gone := c.endpoints[i]
	c.endpoints = slices.Concat(c.endpoints[:i], c.endpoints[i+1:])
	c.mu.Unlock()
	gone.db.Close()
}

// allEndpoints returns a list that never changes.
func (c *cluster) allEndpoints() []*endpoint {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.endpoints
}

// parties returns the endpoints of members and visitors, whose links pass the proxy.
func (c *cluster) parties() []*endpoint {
	return slices.DeleteFunc(slices.Clone(c.allEndpoints()), func(d *endpoint) bool { return d.kind == workload.Client })
}

func (c *cluster) memberEndpoints() []*endpoint {
	return slices.DeleteFunc(slices.Clone(c.allEndpoints()), func(d *endpoint) bool { return d.kind != workload.Member })
}

func (c *cluster) members() (nodes []*fleet.Node) {
	for _, d := range c.memberEndpoints() {
		nodes = append(nodes, d.node)
	}
	return nodes
}

// count notes a member's counters, which start from zero with each process.
func (c *cluster) count(ctx context.Context, d *endpoint) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	process := d.node.Process()
	status, _ := d.db.Status(ctx) // A member that is down has nothing to add.
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range status.Nodes {
		if n.Name == d.name && process == d.node.Process() && n.Stats.MovesIn >= c.counts[process].MovesIn {
			c.counts[process] = n.Stats
		}
	}
}

func (c *cluster) totals() (moves, copies uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, stats := range c.counts {
		moves, copies = moves+stats.MovesIn, copies+stats.CopiesTaken
	}
	for _, d := range c.endpoints {
		copies += d.db.Stats().CopiesTaken
	}
	return moves, copies
}

// awaitWhole returns when every member lists just the members that we have, and
// finds no problem. Then every nest has its floor, and any one may be destroyed.
func (c *cluster) awaitWhole(ctx context.Context) error {
	var died error
	err := workload.Eventually(ctx, "floor", func(ctx context.Context) error {
		endpoints := c.memberEndpoints()
		for _, d := range endpoints {
			if !d.node.Running() {
				died = fmt.Errorf("the cluster cannot heal without %s", d.name)
				return nil
			}
			status, err := d.db.Status(ctx)
			switch {
			case err != nil:
				return fmt.Errorf("%s gives no status: %w", d.name, err)
			case len(status.Problems) > 0 || status.BelowFloor > 0:
				return fmt.Errorf("%s says: %s", d.name, strings.Join(status.Problems, " "))
			case len(status.Nodes) != len(endpoints):
				return fmt.Errorf("%s lists %d members, not %d", d.name, len(status.Nodes), len(endpoints))
			}
		}
		return nil
	})
	return errors.Join(err, workload.Blame("floor", died))
}
