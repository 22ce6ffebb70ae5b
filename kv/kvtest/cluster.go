// Package kvtest runs clusters inside one process, for tests and benchmarks. Its
// subpackage story runs them under fake time. Unlike package kv, it promises no
// compatibility.
package kvtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/base/clock"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// Hooks are the settings of a node that only tests and benchmarks may change.
type Hooks = hooks.Hooks

// A Clock is what Hooks.Clock takes.
type Clock = clock.Clock

// NewClock returns a clock that runs fast by the share drift, or slow.
func NewClock(drift float64) *Clock { return clock.New(drift) }

// Home returns the nest that key hashes to.
func Home(key string, nests int) int { return int(ident.Home(key, nests)) }

// Options describe a cluster. Its nodes count from zero, and are named n1, n2...
type Options struct {
	Nodes int
	Dir   string        // Empty for a temporary one, which Close removes.
	RTT   time.Duration // Added to the round trip between any two nodes.
	// PairRTT, if set, gives the round trip between nodes a and b in place of RTT. See [Regions].
	PairRTT func(a, b int) time.Duration
	// Memory, if set, connects the nodes in place of loopback sockets and their delays.
	Memory *MemoryNetwork
	// Config and Hooks may change a node's settings, each time that it starts.
	// For a visitor, i is -1.
	Config func(i int, c *kv.Config)
	Hooks  func(i int, k *Hooks)
}

// A Cluster is safe for concurrent use, by one caller for each node.
type Cluster struct {
	options   Options
	temporary bool
	network   network

	mu       sync.Mutex
	nodes    []*member
	founders []string
	visitors []*kv.DB
}

type member struct {
	addr  string
	db    *kv.DB
	crash chan struct{}
}

// Start founds a cluster, and returns when every node is ready.
func Start(ctx context.Context, o Options) (*Cluster, error) {
	if o.PairRTT == nil {
		o.PairRTT = func(int, int) time.Duration { return o.RTT }
	}
	c := &Cluster{options: o, network: newSockets(o.PairRTT), temporary: o.Dir == ""}
	if o.Memory != nil {
		c.network = inMemory{o.Memory}
	}
	var err error
	if c.temporary {
		if c.options.Dir, err = os.MkdirTemp("", "pogokv-"); err != nil {
			return nil, err
		}
	}
	var all []int
	for err == nil && len(all) < max(o.Nodes, 1) {
		var i int
		i, err = c.Reserve()
		all = append(all, i)
	}
	if err == nil {
		c.founders = c.Addrs()
		err = c.Restart(ctx, all...)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// TB is the part of testing.TB that New needs.
type TB interface {
	Helper()
	Context() context.Context
	Cleanup(func())
	Fatal(args ...any)
	Error(args ...any)
}

// New is Start for a test, which fails if the cluster does, and closes it.
func New(t TB, o Options) *Cluster {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	c, err := Start(ctx, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return c
}

// Reserve makes room for one more node, which Restart starts.
func (c *Cluster) Reserve() (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	addr, err := c.network.reserve(len(c.nodes))
	if err != nil {
		return 0, err
	}
	c.nodes = append(c.nodes, &member{addr: addr})
	return len(c.nodes) - 1, nil
}

func (c *Cluster) member(i int) member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return *c.nodes[i]
}

// Len counts the nodes, running or not.
func (c *Cluster) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.nodes)
}

// DB returns node i, or nil if it is stopped.
func (c *Cluster) DB(i int) *kv.DB { return c.member(i).db }

// Name returns the name of node i.
func (c *Cluster) Name(i int) string { return name(i) }

func name(node int) string { return "n" + strconv.Itoa(node+1) }

// Index returns the node with a name, or -1.
func (c *Cluster) Index(name string) int {
	for i := range c.Len() {
		if c.Name(i) == name {
			return i
		}
	}
	return -1
}

// Dir returns the directory of node i.
func (c *Cluster) Dir(i int) string { return filepath.Join(c.options.Dir, c.Name(i)) }

// Addr returns the address of node i. Clients reach it with no delay.
func (c *Cluster) Addr(i int) string { return c.member(i).addr }

// Addrs returns the addresses of all nodes.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, c.Len())
	for i := range addrs {
		addrs[i] = c.Addr(i)
	}
	return addrs
}

func (c *Cluster) open(ctx context.Context, i int, cfg kv.Config, crash chan struct{}) (*kv.DB, error) {
	k := &Hooks{Crash: crash}
	if c.options.Config != nil {
		c.options.Config(i, &cfg)
	}
	if c.options.Hooks != nil {
		c.options.Hooks(i, k)
	}
	hooks.Set(&cfg, k)
	return kv.Open(ctx, cfg)
}

// Restart starts the given stopped nodes together, and waits until all are ready.
func (c *Cluster) Restart(ctx context.Context, nodes ...int) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	errs := make([]error, len(nodes))
	listeners := make([]net.Listener, len(nodes))
	for j, i := range nodes {
		listeners[j], errs[j] = c.network.listen(i, c.Addr(i))
	}
	var starts sync.WaitGroup
	for j, i := range nodes {
		starts.Go(func() {
			if errs[j] == nil {
				errs[j] = c.start(ctx, i, listeners[j])
			}
			if errs[j] != nil {
				errs[j] = fmt.Errorf("%s: %w", c.Name(i), errs[j])
				cancel()
			}
		})
	}
	starts.Wait()
	return errors.Join(errs...)
}

func (c *Cluster) start(ctx context.Context, i int, l net.Listener) error {
	join := c.founders
	if c.Len() > len(join) {
		join = c.Addrs()
	}
	crash := make(chan struct{})
	db, err := c.open(ctx, i, kv.Config{
		Dir: c.Dir(i), Name: c.Name(i), Listener: l, Join: join, DialContext: c.network.dialer(i),
	}, crash)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes[i].db, c.nodes[i].crash = db, crash
	return err
}

// Add starts one more node, and returns it when it is ready.
func (c *Cluster) Add(ctx context.Context) (int, error) {
	i, err := c.Reserve()
	if err != nil {
		return 0, err
	}
	return i, c.Restart(ctx, i)
}

// Visit opens a visitor that has no delay to node near, and is cut off with it.
// Close closes it too.
func (c *Cluster) Visit(ctx context.Context, near int) (*kv.DB, error) {
	db, err := c.open(ctx, -1, kv.Config{Visitor: true, Join: c.Addrs(), DialContext: c.network.dialer(near)}, nil)
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.visitors = append(c.visitors, db)
	}
	return db, err
}

// Dial is kv.Dial on the cluster's network, to all nodes unless cfg lists some.
// The client is never cut off, and the caller closes it.
func (c *Cluster) Dial(ctx context.Context, cfg kv.DialConfig) (*kv.DB, error) {
	if cfg.Addrs == nil {
		cfg.Addrs = c.Addrs()
	}
	cfg.DialContext = c.network.clientDialer()
	return kv.Dial(ctx, cfg)
}

func (c *Cluster) take(i int) member {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := *c.nodes[i]
	c.nodes[i].db = nil
	return m
}

// Stop closes node i cleanly, if it is running.
func (c *Cluster) Stop(i int) error {
	if m := c.take(i); m.db != nil {
		return m.db.Close()
	}
	return nil
}

// Kill stops node i as kill -9 would: nothing is flushed or handed over.
func (c *Cluster) Kill(i int) {
	if m := c.take(i); m.db != nil {
		close(m.crash)
		<-m.db.Done()
		_ = m.db.Close() // It only releases what the crash has left.
	}
}

// Isolate holds up everything between node i and the others, until Heal.
func (c *Cluster) Isolate(i int) { c.network.isolate(i) }

// Throttle slows each connection between node i and another to bytesPerSecond
// each way, until Heal. One node is slow at a time.
func (c *Cluster) Throttle(i, bytesPerSecond int) { c.network.throttle(i, bytesPerSecond) }

// Heal ends all isolation and throttling.
func (c *Cluster) Heal() { c.network.heal() }

// Close stops every node and visitor.
func (c *Cluster) Close() error {
	c.Heal()
	c.mu.Lock()
	visitors := slices.Clone(c.visitors)
	c.mu.Unlock()
	errs := make([]error, c.Len())
	for _, db := range visitors {
		errs = append(errs, db.Close())
	}
	var stops sync.WaitGroup
	for i := range c.Len() {
		stops.Go(func() { errs[i] = c.Stop(i) })
	}
	stops.Wait()
	c.network.close()
	if c.temporary {
		errs = append(errs, os.RemoveAll(c.options.Dir))
	}
	return errors.Join(errs...)
}
