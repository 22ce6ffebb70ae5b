// Package story runs a cluster under fake time for one test, which breaks it step
// by step and says what must hold. Waiting costs nothing, so nodes keep their real
// leases and timeouts. Like kvtest, it promises no compatibility.
//
//	story.Run(t, story.Options{Nodes: 3}, func(c *story.Cluster) {
//		c.Put(c.DB(0), "user/7", "Ada")
//		holder := c.HolderOf("user/7")
//		c.Isolate(holder)
//		c.Advance(time.Second)
//		c.WantGetError(c.DB(holder), "user/7", kv.ErrUnavailable)
//	})
package story

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

// Options describe a cluster. The zero value is one node.
type Options struct {
	Nodes int
	Nests int // Zero means 4.
	// Seed decides the nodes' ids, their disks' timing and which sectors tear.
	Seed uint64
	// Network connects the nodes. Nil is one with round trips of a millisecond.
	Network *kvtest.MemoryNetwork
	// Dir holds the nodes' directories. Empty is a temporary one.
	Dir string
	// Log gets all that the nodes log. If it is nil, a failed test prints the end.
	Log io.Writer
	// Config and Hooks may change a node's settings, each time that it starts.
	// For a visitor, i is -1.
	Config func(i int, c *kv.Config)
	Hooks  func(i int, h *kvtest.Hooks)
	// Point is called at each named step of node i. It may wait, and an error cuts
	// the node's power there.
	Point func(i int, name string) error
}

// A Cluster is a kvtest.Cluster on machines that can lose power.
type Cluster struct {
	*kvtest.Cluster
	T       *testing.T
	Network *kvtest.MemoryNetwork

	options Options
	logs    *logBuffer

	mu       sync.Mutex
	dice     workload.Dice
	machines map[int]*machine // Of each node's latest start.
}

// Run tells a story under FakeTime. Afterwards it heals the network, starts the
// stopped members again, and requires the database's own check to find nothing.
func Run(t *testing.T, o Options, tell func(c *Cluster)) {
	t.Helper()
	FakeTime(t, func(t *testing.T) {
		c := New(t, o)
		tell(c)
		c.WantSound()
	})
}

// New starts a cluster within FakeTime, and closes it when the test ends.
func New(t *testing.T, o Options) *Cluster {
	t.Helper()
	c, err := Start(t.Context(), t, o)
	c.Must(err)
	return c
}

// Start is New for a cluster that may fail to be founded. After an error, only
// the Cluster's Logs and assertions are of use.
func Start(ctx context.Context, t *testing.T, o Options) (c *Cluster, err error) {
	c = &Cluster{
		T: t, Network: cmp.Or(o.Network, kvtest.NewMemoryNetwork(time.Millisecond)),
		options: o, logs: &logBuffer{copyTo: o.Log}, dice: workload.NewDice(o.Seed, 0), machines: map[int]*machine{},
	}
	if o.Dir == "" {
		o.Dir = t.TempDir()
	}
	t.Cleanup(func() {
		if t.Failed() && o.Log == nil {
			t.Logf("the end of the nodes' logs:\n%s", c.logs.tail(80))
		}
	})
	ctx, cancel := context.WithTimeout(ctx, workload.Patience)
	defer cancel()
	c.Cluster, err = kvtest.Start(ctx, kvtest.Options{Nodes: o.Nodes, Dir: o.Dir, Memory: c.Network, Config: c.configure, Hooks: c.hook})
	if err == nil {
		t.Cleanup(func() { c.Must(c.Close()) })
	}
	return c, err
}

func (c *Cluster) configure(i int, cfg *kv.Config) {
	cfg.Nests, cfg.Logger = cmp.Or(c.options.Nests, 4), c.logger(cmp.Or(cfg.Name, "visitor"))
	if c.options.Config != nil {
		c.options.Config(i, cfg)
	}
}

func (c *Cluster) hook(i int, h *kvtest.Hooks) {
	if i >= 0 {
		c.boot(i, h)
	}
	if c.options.Hooks != nil {
		c.options.Hooks(i, h)
	}
}

func (c *Cluster) logger(name string) *slog.Logger {
	return slog.New(slog.NewTextHandler(c.logs, &slog.HandlerOptions{Level: slog.LevelDebug})).With("at", name)
}

// Logs returns all that the nodes have logged.
func (c *Cluster) Logs() string { return c.logs.String() }

// Visitor opens a visitor on a host of the given name, until the test ends.
func (c *Cluster) Visitor(host string) *kv.DB {
	c.T.Helper()
	cfg, h := kv.Config{Visitor: true, Join: c.Addrs(), DialContext: c.Network.Dialer(host)}, new(kvtest.Hooks)
	c.configure(-1, &cfg)
	c.hook(-1, h)
	cfg.Logger = c.logger(host)
	hooks.Set(&cfg, h)
	return c.own(kv.Open(c.Context(), cfg))
}

// Client opens a thin client on a host of the given name, until the test ends. It
// dials all members unless cfg lists some.
func (c *Cluster) Client(host string, cfg kv.DialConfig) *kv.DB {
	c.T.Helper()
	if cfg.Addrs == nil {
		cfg.Addrs = c.Addrs()
	}
	cfg.DialContext, cfg.Logger = c.Network.Dialer(host), c.logger(host)
	return c.own(kv.Dial(c.Context(), cfg))
}

func (c *Cluster) own(db *kv.DB, err error) *kv.DB {
	c.T.Helper()
	c.Must(err)
	c.T.Cleanup(func() { c.Must(db.Close()) })
	return db
}
