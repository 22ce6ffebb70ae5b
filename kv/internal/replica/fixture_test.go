package replica

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/disk/vfs/faulty"
)

const (
	patience = 30 * time.Second
	cells    = store.Space('c')
)

var errCrash = errors.New("crash")

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// A cluster is nodes 1 to n on real files, joined by a network in memory.
type cluster struct {
	t       *testing.T
	ctx     context.Context
	nodes   []*node
	nests   int
	history sync.Map
	streams sync.WaitGroup
	filter  atomic.Pointer[func(m *message) bool]
	acked   map[ident.Nest]map[string]string
	written int
}

type node struct {
	c        *cluster
	id       ident.Node
	dir      string
	hooks    hooks.Hooks
	disk     *faulty.Disk
	store    *store.Store
	host     atomic.Pointer[Host]
	isolated atomic.Bool
	onPoint  atomic.Pointer[func(string) error]
	stopped  chan error
	installs atomic.Int32
}

// newCluster starts n nodes, of which the first voters found every nest.
func newCluster(t *testing.T, n, voters, nests int, k hooks.Hooks) *cluster {
	ctx, cancel := context.WithTimeout(context.Background(), 4*patience)
	c := &cluster{t: t, ctx: ctx, nests: nests, acked: map[ident.Nest]map[string]string{}}
	var founders []ident.Node
	for i := range n {
		c.nodes = append(c.nodes, &node{c: c, id: ident.Node(i + 1), dir: t.TempDir(), hooks: k})
		if i < voters {
			founders = append(founders, ident.Node(i+1))
		}
	}
	t.Cleanup(func() {
		cancel()
		for _, n := range c.nodes {
			n.crash()
		}
		c.streams.Wait()
	})
	var groups []Founding
	for nest := range ident.Nest(nests) {
		groups = append(groups, Founding{Nest: nest, Voters: founders})
		c.acked[nest] = map[string]string{}
	}
	for _, n := range c.nodes[:voters] {
		s := n.openStore()
		must(t, Found(s, n.id, groups))
		must(t, s.Close())
	}
	for _, n := range slices.Backward(c.nodes) {
		n.start()
	}
	return c
}

func (n *node) openStore() *store.Store {
	s, err := store.Open(store.Options{Dir: n.dir, Hooks: &n.hooks, Fatal: func(error) {}})
	must(n.c.t, err)
	return s
}

func (n *node) newMachine(g *Group) Machine { return &machine{node: n, g: g} }

func (n *node) tryStart() error {
	n.onPoint.Store(nil)
	n.disk, n.stopped = faulty.Tearing(uint64(n.c.written)), make(chan error, 1)
	n.hooks.Disk = n.disk
	n.disk.BeforeSync = func() error { return n.hooks.At("log/before-sync") }
	n.hooks.Point = func(name string) error {
		if name == "snapshot/after-install" {
			n.installs.Add(1)
		}
		if f := n.onPoint.Load(); f != nil {
			return (*f)(name)
		}
		return nil
	}
	n.store = n.openStore()
	h, err := Open(Options{
		Dir: n.dir, Self: n.id, Store: n.store, Transport: n, Hooks: &n.hooks, NewMachine: n.newMachine,
		Fatal:        func(err error) { n.stopped <- err },
		OldDirectory: func(err error) { n.stopped <- fmt.Errorf("stale: %w", err) },
	})
	if err != nil {
		n.store.Abort()
	}
	n.host.Store(h)
	return err
}

func (n *node) start() {
	n.c.t.Helper()
	must(n.c.t, n.tryStart())
}

// crash cuts the power.
func (n *node) crash() {
	if h := n.host.Swap(nil); h != nil {
		n.disk.Fail(errCrash)
		h.Abort()
		n.store.Abort()
		select {
		case err := <-n.stopped:
			if !errors.Is(err, errCrash) {
				n.c.t.Errorf("node %d had stopped: %v", n.id, err)
			}
		default:
		}
	}
}

// blackOut crashes every node, and then starts them.
func (c *cluster) blackOut() {
	for _, n := range c.nodes {
		n.crash()
	}
	for _, n := range c.nodes {
		n.start()
	}
}

func (n *node) close() {
	must(n.c.t, n.host.Swap(nil).Close())
	must(n.c.t, n.store.Close())
}

// kill crashes n, and lets the others find its port closed.
func (n *node) kill() {
	n.crash()
	for _, other := range n.c.nodes {
		if h := other.host.Load(); h != nil {
			h.PeerRefused(n.id)
		}
	}
}

func (n *node) at(point string, do func() error) {
	n.onPoint.Store(new(func(name string) error {
		if name == point {
			return do()
		}
		return nil
	}))
}

func (n *node) wantStop(text string) error {
	n.c.t.Helper()
	eventually(n.c.t, "the node stops", func() bool { return len(n.stopped) > 0 })
	err := <-n.stopped
	if !strings.Contains(err.Error(), text) {
		n.c.t.Fatalf("stopped with %v, want %q", err, text)
	}
	return err
}

func (n *node) reach(to ident.Node) *Host {
	if peer := n.c.nodes[to-1]; !n.isolated.Load() && !peer.isolated.Load() {
		return peer.host.Load()
	}
	return nil
}

func (n *node) Send(to ident.Node, body []byte, _ bool) bool {
	h := n.reach(to)
	if h == nil {
		return false
	}
	messages, err := readMessages(nil, n.id, to, body)
	if err != nil {
		n.c.t.Errorf("node %d sent a malformed body", n.id)
	}
	var w codec.Writer
	for _, m := range messages {
		if pass := n.c.filter.Load(); pass == nil || (*pass)(&m) {
			m.write(&w)
		}
	}
	if len(w.B) > 0 {
		h.Receive(n.id, w.B)
	}
	return true
}

func (n *node) OpenStream(_ context.Context, to ident.Node) (io.ReadWriteCloser, error) {
	h := n.reach(to)
	if h == nil {
		return nil, fault.ErrUnavailable
	}
	ours, theirs := net.Pipe()
	n.c.streams.Go(func() { h.ServeStream(n.id, theirs) })
	return ours, nil
}

func (c *cluster) pass(filter func(m *message) bool) { c.filter.Store(&filter) }

func (n *node) group(nest ident.Nest) *Group {
	if h := n.host.Load(); h != nil {
		return h.Group(nest)
	}
	return nil
}

func (n *node) status() GroupStatus {
	if g := n.group(0); g != nil {
		return g.Status()
	}
	return GroupStatus{}
}

// with calls f with the machine locked, if n has a replica of nest.
func (n *node) with(nest ident.Nest, f func(*machine)) {
	if g := n.group(nest); g != nil {
		m := g.Machine().(*machine)
		m.mu.Lock()
		defer m.mu.Unlock()
		f(m)
	}
}

// inDriver has the driver call f with n's replica of nest 0.
func (n *node) inDriver(f func(*replica)) {
	n.c.t.Helper()
	must(n.c.t, n.group(0).call(func(r *replica) error { f(r); return nil }))
}

func (n *node) leads(nest ident.Nest) (yes bool) {
	n.with(nest, func(m *machine) { yes = m.term != 0 && !m.surrendered })
	return yes
}

func (c *cluster) leader(nest ident.Nest) (leader *node) {
	c.t.Helper()
	eventually(c.t, "there is a leader", func() bool {
		for _, leader = range c.nodes {
			if leader.leads(nest) && !leader.isolated.Load() {
				return true
			}
		}
		return false
	})
	return leader
}

// settled returns the leader of nest 0, once all voters have caught up, and the other nodes.
func (c *cluster) settled() (leader *node, others []*node) {
	c.t.Helper()
	eventually(c.t, "the group settles", func() bool {
		leader = c.leader(0)
		return leader.status().Settled && leader.status().CaughtUp
	})
	return leader, slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return n == leader })
}

// propose returns a channel that says whether n saw the entry applied.
func (n *node) propose(nest ident.Nest, entry string) <-chan bool {
	done, queued := make(chan bool, 1), false
	n.with(nest, func(m *machine) {
		if queued = m.term != 0 && !m.surrendered; queued {
			m.queue, m.waiting[entry] = append(m.queue, entry), done
			m.g.Wake()
		}
	})
	if !queued {
		done <- false
	}
	return done
}

func (c *cluster) put(nest ident.Nest, key, value string) {
	c.t.Helper()
	eventually(c.t, "a write is applied", func() bool {
		select {
		case ok := <-c.leader(nest).propose(nest, key+"="+value):
			return ok
		case <-time.After(patience):
			return false
		}
	})
	c.acked[nest][key] = value
}

// write puts n new keys in each nest.
func (c *cluster) write(n, size int) {
	c.t.Helper()
	for i := range n * c.nests {
		c.written++
		c.put(ident.Nest(i%c.nests), fmt.Sprint("k", c.written), strings.Repeat("v", size))
	}
}

func readCells(t *store.Table) map[string]string {
	all := map[string]string{}
	_ = t.Range(cells, "", "", func(key string, value []byte) bool { // A table that fails looks incomplete.
		all[key] = string(value)
		return true
	})
	return all
}

// wantAll waits until the nodes agree, and hold every acknowledged write.
func (c *cluster) wantAll(nodes ...*node) {
	c.t.Helper()
	for nest, acked := range c.acked {
		eventually(c.t, fmt.Sprint("the replicas of nest ", nest, " are complete"), func() bool {
			var first map[string]string
			for _, n := range nodes {
				all := map[string]string{}
				n.with(nest, func(m *machine) { all = readCells(m.g.Table()) })
				if first == nil {
					first = all
				}
				if !maps.Equal(first, all) {
					return false
				}
			}
			for key, value := range acked {
				if first[key] != value {
					return false
				}
			}
			return true
		})
	}
}

// wait lets n's clock tick.
func (n *node) wait(ticks int) {
	now := func() (t int) {
		n.inDriver(func(r *replica) { t = r.ticks })
		return t
	}
	end := now() + ticks
	eventually(n.c.t, "time passes", func() bool { return now() >= end })
}

// onLeader repeats a change on whichever node leads nest 0 until it succeeds.
func (c *cluster) onLeader(change func(*Group) error) {
	c.t.Helper()
	eventually(c.t, "a change is made", func() bool {
		err := change(c.leader(0).group(0))
		if !errors.Is(err, fault.ErrUnavailable) {
			must(c.t, err)
		}
		return err == nil
	})
}

func (c *cluster) addLearner(n *node) (id ID) {
	c.t.Helper()
	c.onLeader(func(g *Group) (err error) {
		id, err = g.AddLearner(c.ctx, n.id)
		return err
	})
	return id
}

func (c *cluster) swap(promote, remove ID) {
	c.t.Helper()
	c.onLeader(func(g *Group) error { return g.Swap(c.ctx, promote, remove) })
}
