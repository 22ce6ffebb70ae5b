package replica

import (
	"errors"
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

const (
	// maxInboxBytes bounds what waits for the driver. Raft resends what is dropped.
	maxInboxBytes = 64 << 20
	// maxUrgentBytes is room beyond that for bodies as small as heartbeats.
	maxUrgentBytes = 4 << 20
	// fullParcel is the size at which a body leaves before the end of a pass. With
	// the largest entry it is still within what a transport takes.
	fullParcel = 256 << 10
)

var errStale = errors.New("this directory is an old copy; empty it and let the node join again")

func staleError(nest ident.Nest, synced, last uint64) error {
	return fmt.Errorf("nest %d knows this node to have synced entry %d, but its log ends at %d: %w", nest, synced, last, errStale)
}

// Receive takes a body that a peer gave to its Transport, and keeps it. It
// never waits for a disk or for a group's lock.
func (h *Host) Receive(from ident.Node, body []byte) {
	var room [16]message
	messages, err := readMessages(room[:0], from, h.o.Self, body)
	if err != nil {
		h.o.Logger.Warn("dropped a malformed Raft message", "from", from)
		return
	}
	groups, canWait := h.groups.Load(), true
	var strays []message
	h.mu.Lock()
	if h.inboxBytes < maxInboxBytes || h.inboxBytes+len(body) < maxInboxBytes+maxUrgentBytes {
		h.inboxBytes += len(body) + len(messages)*entryOverhead
		for i := range messages {
			m := &messages[i]
			canWait = canWait && len(m.entries) > 0
			if g := groups.find(m.nest); g != nil && g.id == ID(m.to) {
				g.inbox = append(g.inbox, *m)
				h.scheduleLocked(g)
			} else if m.kind == pb.MsgHeartbeat {
				strays = append(strays, *m)
			}
		}
	}
	// Entries could only wait for the next batch, for which the driver wakes anyway.
	canWait = canWait && h.lazy
	h.mu.Unlock()
	if !canWait {
		signal(h.wake)
	}
	h.answerStrays(from, strays)
}

// answerStrays asks for a snapshot for each replica that is yet to be made.
func (h *Host) answerStrays(from ident.Node, heartbeats []message) {
	var w codec.Writer
	for _, m := range heartbeats {
		if !h.awaited(m.nest, ID(m.to)) || h.ctx.Err() != nil {
			continue
		}
		if m.commit > 0 {
			_ = h.stop(staleError(m.nest, m.commit, 0))
			return
		}
		answer := message{nest: m.nest, kind: msgAbsent, from: m.to, to: m.from, term: m.term}
		answer.write(&w)
	}
	if len(w.B) > 0 {
		h.o.Transport.Send(from, w.B, true)
	}
}

// A parcel collects one pass's messages for one node.
type parcel struct {
	to     ident.Node
	urgent bool
	body   codec.Writer
	groups []*Group // Those with appends in body.
}

// An outbox belongs to the driver.
type outbox struct {
	transport Transport
	parcels   []*parcel // The first used of them are in use.
	used      int
}

func (o *outbox) add(g *Group, m message) {
	to, urgent := ID(m.to).Node(), m.kind != pb.MsgApp && m.kind != pb.MsgAppResp
	i := slices.IndexFunc(o.parcels[:o.used], func(p *parcel) bool { return p.to == to && p.urgent == urgent })
	if i < 0 {
		if i = o.used; i == len(o.parcels) {
			o.parcels = append(o.parcels, &parcel{})
		}
		o.parcels[i].to, o.parcels[i].urgent = to, urgent
		o.used++
	}
	p := o.parcels[i]
	m.write(&p.body)
	if m.kind == pb.MsgApp {
		p.groups = append(p.groups, g)
	}
	if len(p.body.B) >= fullParcel {
		o.send(p)
	}
}

func (o *outbox) send(p *parcel) {
	if len(p.body.B) > 0 && !o.transport.Send(p.to, p.body.B, p.urgent) {
		for _, g := range p.groups {
			g.unreachable = append(g.unreachable, p.to)
		}
	}
	clear(p.groups)
	p.body.B, p.groups = p.body.B[:0], p.groups[:0]
	if cap(p.body.B) > 2*maxAppendBytes {
		p.body.B = nil
	}
}

func (o *outbox) flush() {
	for _, p := range o.parcels[:o.used] {
		o.send(p)
	}
	o.used = 0
}

// signal fills a channel of capacity 1, if it is empty.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
