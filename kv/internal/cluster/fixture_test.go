package cluster

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/replica"
	"github.com/pogokv/pogokv/wire"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "10") // These tests mostly wait.
	goleak.VerifyTestMain(m)
}

const (
	testNests             = 4
	testSpace store.Space = 't'
	deadline              = 40 * time.Second
)

// A setMachine is a replicated set of words.
type setMachine struct {
	g       *replica.Group
	mu      sync.Mutex
	term    uint64
	serving bool
	queue   [][]byte
}

func newSetMachine(g *replica.Group) replica.Machine { return &setMachine{g: g} }

func (m *setMachine) locked(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

func (m *setMachine) Load(*store.Table, replica.Config) error { return nil }

func (m *setMachine) Lead(term uint64)      { m.locked(func() { m.term = term }) }
func (m *setMachine) Follow()               { m.locked(func() { m.term, m.serving, m.queue = 0, false, nil }) }
func (m *setMachine) Confirmed(uint64)      {}
func (m *setMachine) Tick()                 {}
func (m *setMachine) Surrender(done func()) { m.Follow(); done() }

func (m *setMachine) Apply(e replica.Entry) error {
	if len(e.Data) > 0 {
		m.g.Table().Set(testSpace, string(e.Data), []byte{1})
	}
	m.g.Table().Commit(e.Mark)
	m.locked(func() { m.serving = e.Term == m.term })
	return nil
}

func (m *setMachine) Drain() (data []byte) {
	m.locked(func() {
		if len(m.queue) > 0 {
			data, m.queue = m.queue[0], m.queue[1:]
		}
	})
	return data
}

func (m *setMachine) isServing() (serving bool) {
	m.locked(func() { serving = m.serving })
	return serving
}

func (m *setMachine) propose(word string) {
	m.locked(func() {
		if m.serving {
			m.queue = append(m.queue, []byte(word))
			m.g.Wake()
		}
	})
}

// An echo answers every call with its own body.
type echo struct{}

func (echo) Message(c *wire.Conn, _ wire.Kind, id uint64, body []byte) { c.Reply(id, body) }
func (echo) Stream(*wire.Conn, wire.Kind, *wire.Stream)                {}
func (echo) Closed(*wire.Conn)                                         {}

// A world is a set of nodes on loopback. They know each other by made-up
// addresses, so that a stopped node's port cannot pass to another test.
type world struct {
	t     *testing.T
	ctx   context.Context
	root  string
	nodes []*node

	mu    sync.Mutex
	ports map[string]string
	cut   map[[2]string]bool
	links map[[2]string][]net.Conn
	log   strings.Builder
}

type node struct {
	*Cluster
	w     *world
	addr  string
	opts  Options
	point func(string) error
	crash chan struct{}
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	ctx, cancel := context.WithTimeout(context.Background(), 2*deadline)
	w := &world{t: t, ctx: ctx, root: t.TempDir(), ports: map[string]string{}, cut: map[[2]string]bool{}, links: map[[2]string][]net.Conn{}}
	t.Cleanup(func() {
		cancel()
		for _, n := range w.running() {
			if t.Failed() {
				t.Logf("%s (%v) awaits %q and sees %+v", n.addr, n.Self(), n.readiness.awaited(), n.View())
			}
			n.kill()
		}
		for _, n := range w.nodes {
			if n.Cluster != nil {
				_ = n.Close()
			}
		}
		if t.Failed() {
			t.Log(w.logged())
		}
	})
	return w
}

func (w *world) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(p)
}

func (w *world) logged() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.String()
}

func (w *world) dial(ctx context.Context, from, to string) (net.Conn, error) {
	to = strings.ToLower(to)
	link := [2]string{min(from, to), max(from, to)}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cut[link] {
		return nil, errors.New("no route")
	}
	if w.ports[to] == "" {
		return nil, syscall.ECONNREFUSED
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", w.ports[to])
	if err == nil {
		w.links[link] = append(w.links[link], conn)
	}
	return conn, err
}

func (w *world) setCut(a, b *node, cut bool) {
	link := [2]string{min(a.addr, b.addr), max(a.addr, b.addr)}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cut[link] = cut; cut {
		for _, conn := range w.links[link] {
			conn.Close()
		}
	}
}

// A port takes its address out of the world when it is closed.
type port struct {
	net.Listener
	w    *world
	addr string
}

func (p port) Close() error {
	p.w.mu.Lock()
	defer p.w.mu.Unlock()
	if p.w.ports[p.addr] == p.Addr().String() {
		delete(p.w.ports, p.addr)
	}
	return p.Listener.Close()
}

// add makes a member whose name and address are both name, without starting it.
func (w *world) add(name string, join ...string) *node {
	n := &node{w: w, addr: name, opts: Options{Dir: filepath.Join(w.root, fmt.Sprint(len(w.nodes))), Name: name, Join: join, Nests: testNests}}
	w.nodes = append(w.nodes, n)
	return n
}

// list makes members that share one join list.
func (w *world) list(names ...string) (nodes []*node) {
	for _, name := range names {
		nodes = append(nodes, w.add(name, names...))
	}
	return nodes
}

func (w *world) trio() (a, b, c *node) {
	nodes := w.list("a", "b", "c")
	w.start(nodes...)
	return nodes[0], nodes[1], nodes[2]
}

func (w *world) visitor(join ...string) *node {
	n := w.add("visitor", join...)
	n.opts = Options{Visitor: true, Join: join}
	return n
}

// open starts the node, with a port unless it is a visitor or has no address.
func (n *node) open(ctx context.Context) error {
	w, o, addr := n.w, n.opts, n.addr
	if !o.Visitor && addr != "" {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		w.mu.Lock()
		w.ports[addr] = l.Addr().String()
		w.mu.Unlock()
		o.Listener, o.Advertise = port{l, w, addr}, addr
	}
	n.crash = make(chan struct{})
	o.Hooks = &hooks.Hooks{Crash: n.crash, Point: n.point, SegmentBytes: 256 << 10}
	o.Logger = slog.New(slog.NewTextHandler(w, nil)).With("at", addr)
	o.DialContext = func(ctx context.Context, _, to string) (net.Conn, error) { return w.dial(ctx, addr, to) }
	o.Attach = func(*Cluster) (wire.Handler, func(*replica.Group) replica.Machine) { return echo{}, newSetMachine }
	o.Serving = func(g *replica.Group) bool { return g.Machine().(*setMachine).isServing() }
	c, err := Start(ctx, o)
	if err == nil {
		n.Cluster = c
	}
	return err
}

func (n *node) ready(ctx context.Context) error {
	if err := n.open(ctx); err != nil {
		return err
	}
	return n.WaitReady(ctx)
}

func (w *world) start(nodes ...*node) {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.ctx, deadline)
	defer cancel()
	w.must(together(nodes, func(n *node) error { return n.ready(ctx) }))
}

func together(nodes []*node, do func(*node) error) error {
	errs := make([]error, len(nodes))
	var wg sync.WaitGroup
	for i, n := range nodes {
		wg.Go(func() { errs[i] = do(n) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

func (w *world) stop(nodes ...*node) {
	w.t.Helper()
	w.must(together(nodes, func(n *node) error { return n.Close() }))
}

func (n *node) kill() {
	close(n.crash)
	<-n.Done()
	_ = n.Close()
}

func (n *node) wipe() { n.w.must(os.RemoveAll(n.opts.Dir)) }

func (n *node) copyDir() string {
	dir := filepath.Join(n.w.t.TempDir(), "copy")
	n.w.must(os.CopyFS(dir, os.DirFS(n.opts.Dir)))
	return dir
}

// snapshotDir is copyDir as a snapshot of the whole disk would be, which the node
// cannot tell from the original.
func (n *node) snapshotDir() string {
	dir := n.copyDir()
	s, err := openOffline(dir)
	n.w.must(err)
	rec, err := readRecord(s)
	n.w.must(err)
	rec.LogCreated = logCreatedAt(dir)
	n.w.must(errors.Join(rec.write(s), s.Close()))
	return dir
}

// stopReason starts the node and returns why it stops.
func (n *node) stopReason() error {
	if err := n.open(n.w.ctx); err != nil {
		return err
	}
	return n.end()
}

func (n *node) end() error {
	n.w.t.Helper()
	n.w.eventually(n.addr+" stops", func() bool { return n.Err() != nil })
	_ = n.Close()
	return n.Err()
}

func (w *world) running() []*node {
	return slices.DeleteFunc(slices.Clone(w.nodes), func(n *node) bool { return n.Cluster == nil || n.Err() != nil })
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) wantError(err, kind error, text string) {
	w.t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		w.t.Fatalf("got error %v, want %v mentioning %q", err, kind, text)
	}
}

func (w *world) briefly(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(w.ctx, d)
	w.t.Cleanup(cancel)
	return ctx
}

func (w *world) eventually(what string, holds func() bool) {
	w.t.Helper()
	for end := time.Now().Add(deadline); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			w.t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func (n *node) group(nest ident.Nest) *replica.Group {
	if n.Host() == nil {
		return nil
	}
	return n.Host().Group(nest)
}

func (n *node) has(nest ident.Nest, word string) bool {
	g := n.group(nest)
	if g == nil {
		return false
	}
	_, ok, _ := g.Table().Get(testSpace, word)
	return ok
}

// write returns once word is committed in every nest.
func (w *world) write(word string) {
	w.t.Helper()
	for nest := range ident.Nest(testNests) {
		w.eventually(fmt.Sprintf("nest %d takes %q", nest, word), func() bool {
			for _, n := range w.running() {
				if n.has(nest, word) {
					return true
				}
				if g := n.group(nest); g != nil {
					g.Machine().(*setMachine).propose(word)
				}
			}
			return false
		})
	}
}

// wantFloor waits until all running nodes agree that each group has exactly
// voters voters, all running, and only those hold it, with the given words.
func (w *world) wantFloor(voters int, words ...string) {
	w.t.Helper()
	w.eventually(fmt.Sprintf("every nest has %d voters that hold %q", voters, words), func() bool {
		nodes := w.running()
		for _, seer := range nodes {
			v := seer.View()
			for _, nest := range append(v.Nests, v.Registry) {
				if nest.Keeper == 0 || nest.Joint || len(nest.Learners) > 0 || len(nest.Voters) != voters || !heldBy(nodes, nest, words) {
					return false
				}
			}
		}
		return true
	})
}

func heldBy(nodes []*node, nest NestView, words []string) bool {
	holders := 0
	for _, n := range nodes {
		votes := slices.Contains(nest.Voters, n.Self())
		if votes != (n.group(nest.Nest) != nil) {
			return false
		}
		if !votes {
			continue
		}
		holders++
		if nest.Nest < testNests && slices.ContainsFunc(words, func(word string) bool { return !n.has(nest.Nest, word) }) {
			return false
		}
	}
	return holders == len(nest.Voters)
}

func (n *node) names() (names []string) {
	for _, m := range n.View().Members {
		names = append(names, m.Name)
	}
	slices.Sort(names)
	return names
}

func (w *world) wantMembers(names ...string) {
	w.t.Helper()
	w.eventually(fmt.Sprint("the members are ", names), func() bool {
		return !slices.ContainsFunc(w.running(), func(n *node) bool { return !slices.Equal(n.names(), names) })
	})
}

func (n *node) keeps() (count int) {
	for _, nest := range n.View().Nests {
		if nest.Keeper == n.Self() {
			count++
		}
	}
	return count
}
