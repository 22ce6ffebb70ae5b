package replica

import (
	"context"
	"slices"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// A crank is a group of three whose hosts have no goroutines. The test decides when
// a message arrives, a sync ends and time passes, and so can stay between two ticks.
type crank struct {
	t     *testing.T
	nodes []*cranked
	post  []letter // On their way, oldest first.
}

type cranked struct {
	*node
	k      *crank
	h      *Host
	r      *replica
	synced map[uint64]uint64 // The terms of the entries on its disk, by index.
	// slowApplier leaves the applier's jobs until the test calls applyJob.
	slowApplier bool
}

type letter struct {
	from, to *cranked
	body     []byte
}

// bareHost returns a host with no groups and no goroutines.
func bareHost(t *testing.T) *Host {
	s := (&node{c: &cluster{t: t}, dir: t.TempDir()}).openStore()
	t.Cleanup(s.Abort)
	return newHost(Options{Store: s})
}

// newCrank returns with the first node leading, and all logs alike.
func newCrank(t *testing.T) (k *crank, leader, a, b *cranked) {
	k, c := &crank{t: t}, &cluster{t: t}
	voters := []ident.Node{1, 2, 3}
	for _, id := range voters {
		n := &cranked{node: &node{c: c, id: id, dir: t.TempDir()}, k: k, synced: map[uint64]uint64{}}
		n.store = n.openStore()
		t.Cleanup(n.store.Abort)
		must(t, Found(n.store, id, []Founding{{Voters: voters}}))
		n.h = newHost(Options{Self: id, Store: n.store, Transport: n, NewMachine: n.newMachine})
		n.h.ctx, n.h.cancel = context.WithCancelCause(t.Context())
		must(t, n.h.start(nil))
		n.host.Store(n.h)
		n.r = n.h.Group(0).replica
		n.synced[n.r.apply.applied] = n.r.log.termAt(n.r.apply.applied)
		k.nodes = append(k.nodes, n)
	}
	k.nodes[0].turn(false)
	k.settle(k.nodes...)
	k.tick(k.nodes...)
	if !k.nodes[0].leads(0) {
		t.Fatal("the first node does not lead")
	}
	return k, k.nodes[0], k.nodes[1], k.nodes[2]
}

func (n *cranked) Send(to ident.Node, body []byte, _ bool) bool {
	l := letter{n, n.k.nodes[to-1], slices.Clone(body)}
	for _, m := range l.messages() {
		if _, ok := n.synced[m.index]; m.kind == pb.MsgAppResp && !m.reject && m.index > 0 && !ok {
			n.k.t.Fatalf("node %d acknowledged entry %d before it was synced", n.id, m.index)
		}
	}
	n.k.post = append(n.k.post, l)
	return true
}

func (l letter) messages() []message {
	messages, err := readMessages(nil, l.from.id, l.to.id, l.body)
	must(l.from.k.t, err)
	return messages
}

func (l letter) deliver() {
	l.to.h.Receive(l.from.id, l.body)
	l.to.turn(false)
}

// turn lets the driver do all that it can, and checks what it has made of the disks.
func (n *cranked) turn(tick bool) {
	t, r := n.k.t, n.r
	for more := true; more; tick, more = false, len(n.h.queue.groups) > 0 {
		must(t, n.h.driver.pass(tick, false))
		if !n.slowApplier {
			n.applyJob()
		}
		must(t, n.h.ctx.Err())
	}
	holders := 0
	for _, other := range n.k.nodes {
		if other.synced[r.log.commit] == r.log.termAt(r.log.commit) {
			holders++
		}
	}
	if holders < 2 {
		t.Fatalf("node %d has committed entry %d, which %d have synced", n.id, r.log.commit, holders)
	}
	if r.apply.applied > r.log.commit || n.synced[r.apply.applied] != r.log.termAt(r.apply.applied) {
		t.Fatalf("node %d has applied entry %d, which it has not synced or committed", n.id, r.apply.applied)
	}
}

// applyJob does the applier's job, if it has one.
func (n *cranked) applyJob() {
	if g := n.r.group; len(n.r.apply.jobs) > 0 {
		result := g.applyAll(<-n.r.apply.jobs)
		n.h.queue.post(g, func(m *mailbox) { m.applied = result })
	}
}

// sync ends the write of a batch, and reports whether there was one.
func (n *cranked) sync() bool {
	if len(n.h.driver.log.toWrite) == 0 {
		return false
	}
	b := <-n.h.driver.log.toWrite
	for _, rec := range b.records {
		for i, e := range rec.Entries {
			for later := e.GetIndex(); i == 0 && n.synced[later] != 0; later++ {
				delete(n.synced, later)
			}
			n.synced[e.GetIndex()] = e.GetTerm()
		}
	}
	n.h.driver.log.written.Store(b)
	n.turn(false)
	return true
}

func (n *cranked) write(entry string) <-chan bool {
	done := n.propose(0, entry)
	n.turn(false)
	return done
}

// take removes the letters that are on their way to n.
func (k *crank) take(n *cranked) (taken []letter) {
	k.post = slices.DeleteFunc(k.post, func(l letter) bool {
		if l.to == n {
			taken = append(taken, l)
		}
		return l.to == n
	})
	return taken
}

// hear delivers those letters, and reports whether there were any.
func (n *cranked) hear() bool {
	letters := n.k.take(n)
	for _, l := range letters {
		l.deliver()
	}
	return len(letters) > 0
}

// settle lets some nodes hear and sync until they have nothing more to do.
func (k *crank) settle(nodes ...*cranked) {
	for busy := true; busy; {
		busy = false
		for _, n := range nodes {
			for n.hear() || n.sync() {
				busy = true
			}
		}
	}
}

// tick passes time for some nodes, and settles them.
func (k *crank) tick(nodes ...*cranked) {
	for _, n := range nodes {
		n.turn(true)
	}
	k.settle(nodes...)
}
