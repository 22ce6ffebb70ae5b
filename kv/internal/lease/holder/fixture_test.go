package holder

import (
	"strconv"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/balance/ants"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/clock"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/lease"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
	"github.com/pogokv/pogokv/placement"
)

const length = time.Second

// A world is one nest's keepers and holders, with time and messages that move
// only when the test says so.
type world struct {
	t        testing.TB
	now      time.Duration
	versions map[string]uint64 // What the nest has applied.
	counter  uint64
	terms    uint64
	nodes    ident.Node
}

func newWorld(t testing.TB) *world {
	return &world{t: t, now: time.Hour, versions: map[string]uint64{"a": 1, "b": 2, "c": 3}, counter: 3}
}

func (w *world) clock(rate float64) time.Duration { return time.Duration(float64(w.now) * rate) }

func (w *world) cell(key string) cell.Cell {
	return cell.Cell{Version: w.versions[key], Value: strconv.AppendUint(nil, w.versions[key], 10)}
}

// A keeper uses real grants as a nest does.
type keeper struct {
	*world
	grants *lease.Grants
	rate   float64
	ends   time.Duration // Its own lease.
	writes []*write
}

type write struct {
	key     string
	began   time.Duration
	cleared bool
}

func (w *world) newKeeper(rate float64) *keeper {
	w.terms++
	k := &keeper{world: w, rate: rate}
	k.grants = lease.NewGrants(0, w.terms, length, func(key string) {
		for _, x := range k.writes {
			x.cleared = x.cleared || x.key == key
		}
	})
	k.confirm()
	return k
}

func (k *keeper) time() time.Duration { return k.clock(k.rate) }

func (k *keeper) confirm() { k.ends = k.time() + length }

func (k *keeper) answer(from lease.Link, q *msg.Request) msg.Reply {
	left := k.ends - k.time()
	if left <= 0 {
		return msg.Reply{Outcome: msg.NotKeeper}
	}
	reply := msg.Reply{Extension: k.grants.Extend(from, k.time(), left)}
	for _, want := range q.Wants {
		res := cell.Result{Cell: k.cell(want.Key)}
		if _, busy := k.grants.Copies(want.Key); !busy && res.Version != 0 {
			res.Grant = k.grants.Grant(from, want.Key)
		}
		if want.Have != 0 && res.Version == want.Have {
			res.Status, res.Cell = cell.Same, cell.Cell{}
		}
		reply.Results = append(reply.Results, res)
	}
	return reply
}

func (k *keeper) begin(key string) *write {
	x := &write{key: key, began: k.time()}
	x.cleared = k.grants.Begin(key, k.time())
	k.writes = append(k.writes, x)
	return x
}

// apply applies the writes that no holder stands in the way of.
func (k *keeper) apply(deleting bool) {
	k.grants.Expire(k.time())
	writes := k.writes
	k.writes = nil
	for _, x := range writes {
		if !x.cleared {
			k.writes = append(k.writes, x)
			continue
		}
		k.counter++
		if k.versions[x.key] = k.counter; deleting {
			delete(k.versions, x.key)
		}
		if k.grants.End(x.key) {
			k.grants.Refresh(x.key, k.cell(x.key))
		}
	}
}

// A node has a real holder.
type node struct {
	*world
	*Holder
	id   ident.Node
	rate float64
}

func (w *world) newNode(rate float64, slots int) *node {
	w.nodes++
	return &node{w, New(clock.New(0), ants.New(placement.Params{MaxCells: slots}, false)), w.nodes, rate}
}

func (n *node) time() clock.Instant { return clock.Instant{}.Add(n.clock(n.rate)) }

// peek returns the version that the node would serve from memory, or zero.
func (n *node) peek(key string) uint64 {
	if e := n.Table.Find(key); e != nil && e.Lease.Left(n.time()) > 0 {
		return e.Cell.Version
	}
	return 0
}

func (n *node) wantCopy(key string, held bool) {
	n.t.Helper()
	var want uint64
	if held {
		want = n.versions[key]
	}
	if got := n.peek(key); got != want {
		n.t.Fatalf("node %d serves version %d of %s, want %d", n.id, got, key, want)
	}
}

// A lane is one direction of a connection.
type lane struct {
	node    ident.Node
	queue   []func()
	receive func(lease.Notice)
	broken  bool
}

func (l *lane) Node() ident.Node { return l.node }

func (l *lane) Notify(n lease.Notice) { l.send(func() { l.receive(n) }) }

func (l *lane) send(arrive func()) {
	if !l.broken {
		l.queue = append(l.queue, arrive)
	}
}

// step delivers the oldest message, and reports whether there was one.
func (l *lane) step() bool {
	if len(l.queue) == 0 {
		return false
	}
	arrive := l.queue[0]
	l.queue = l.queue[1:]
	arrive()
	return true
}

type conn struct {
	node     *node
	keeper   *keeper
	up, down lane
}

func connect(n *node, k *keeper) *conn {
	c := &conn{node: n, keeper: k, down: lane{node: n.id}}
	c.up.receive = func(notice lease.Notice) { k.grants.Receive(&c.down, notice) }
	c.down.receive = func(notice lease.Notice) { n.Notify(&c.up, notice) }
	return c
}

func (c *conn) cut() { c.up.queue, c.up.broken, c.down.queue, c.down.broken = nil, true, nil, true }

func (c *conn) flush() {
	for moved := true; moved; {
		moved = c.up.step() || c.down.step()
	}
}

func (c *conn) ask(q *msg.Request) {
	asked := c.node.time()
	c.up.send(func() {
		reply := c.keeper.answer(&c.down, q)
		c.down.send(func() { c.node.Receive(&c.up, asked, q, &reply) })
	})
}

func (c *conn) read(key string) { c.ask(&msg.Request{Verb: msg.Read, Wants: []msg.Want{{Key: key}}}) }

func (c *conn) renew() { c.ask(&msg.Request{Verb: msg.Renew}) }

func (c *conn) regrant() {
	if wants := c.node.CopiesToRegrant(0, 100); len(wants) > 0 {
		c.ask(&msg.Request{Verb: msg.Read, Purpose: msg.ForRegrant, Wants: wants})
	}
}

// write sends a write that names the node's own copy.
func (c *conn) write(key string, accepts func() bool) {
	yielded := c.node.Yield(0, []cell.Op{{Action: cell.Put, Key: key}})
	c.up.send(func() {
		if !accepts() {
			return
		}
		for _, n := range yielded {
			c.keeper.grants.Yield(&c.down, n)
		}
		c.keeper.begin(key)
	})
}

// holding returns a connection over which a node has taken copies of keys.
func holding(t *testing.T, keys ...string) (*keeper, *node, *conn) {
	w := newWorld(t)
	k, n := w.newKeeper(1), w.newNode(1, 10)
	c := connect(n, k)
	for _, key := range keys {
		c.read(key)
		c.flush()
		n.wantCopy(key, true)
	}
	return k, n, c
}

func always() bool { return true }
