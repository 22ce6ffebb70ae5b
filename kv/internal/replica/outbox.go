package replica

import (
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// fullBody is the size at which a body leaves before the end of a pass. With the largest
// entry it is still within what a transport takes.
const fullBody = 256 << 10

// An outbox collects the messages of one pass of the driver: for each peer, one body of
// appends and their answers, and one of urgent messages, which may overtake those.
type outbox struct {
	transport Transport
	bodies    []*outgoing // The first used of them are in use.
	used      int
}

type outgoing struct {
	to      ident.Node
	urgent  bool
	body    codec.Writer
	leaders []*replica // Those with appends in body.
}

func (o *outbox) add(from *replica, m message) {
	to, urgent := ID(m.to).Node(), m.kind != pb.MsgApp && m.kind != pb.MsgAppResp
	i := slices.IndexFunc(o.bodies[:o.used], func(b *outgoing) bool { return b.to == to && b.urgent == urgent })
	if i < 0 {
		if i = o.used; i == len(o.bodies) {
			o.bodies = append(o.bodies, &outgoing{})
		}
		o.bodies[i].to, o.bodies[i].urgent = to, urgent
		o.used++
	}
	b := o.bodies[i]
	m.write(&b.body)
	if m.kind == pb.MsgApp {
		b.leaders = append(b.leaders, from)
	}
	if len(b.body.B) >= fullBody {
		o.send(b)
	}
}

func (o *outbox) send(b *outgoing) {
	if len(b.body.B) > 0 && !o.transport.Send(b.to, b.body.B, b.urgent) {
		for _, r := range b.leaders {
			r.unreachable = append(r.unreachable, b.to)
		}
	}
	clear(b.leaders)
	b.body.B, b.leaders = b.body.B[:0], b.leaders[:0]
	if cap(b.body.B) > 2*maxAppendBytes {
		b.body.B = nil
	}
}

func (o *outbox) flush() {
	for _, b := range o.bodies[:o.used] {
		o.send(b)
	}
	o.used = 0
}
