package watch

import (
	"context"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
	"github.com/pogokv/pogokv/wire"
)

// An update has at most so many ranges and about so many bytes, since the keeper indexes them under the nest's lock.
const (
	maxUpdateRanges = 1024
	maxUpdateBytes  = 256 << 10
)

// A link is the node's subscription in one nest, which it takes from one keeper to the next.
type link struct {
	id       uint64 // Zero while no keeper has the subscription.
	started  bool
	position msg.Position
	// pending has the ranges that the keeper is yet to add, as true, or to remove.
	pending map[cell.Range]bool
	// confirmed says that the keeper has answered in the present round, and then had all ranges.
	confirmed bool

	keeper    ident.Node
	conn      *wire.Conn  // Nil if this node is the keeper.
	stopWatch func() bool // Stops watching for the end of conn.
}

func (l *link) needsUpdate() bool { return !l.confirmed || len(l.pending) > 0 }

// nextUpdate takes pending ranges, and reports whether those were the last.
func (l *link) nextUpdate() (u *msg.SubscriptionUpdate, last bool) {
	u = &msg.SubscriptionUpdate{ID: l.id}
	bytes := 0
	for keys, add := range l.pending {
		if len(u.Add)+len(u.Remove) >= maxUpdateRanges || bytes >= maxUpdateBytes {
			return u, false
		}
		if bytes += len(keys.Start) + len(keys.End); add {
			u.Add = append(u.Add, keys)
		} else {
			u.Remove = append(u.Remove, keys)
		}
		delete(l.pending, keys)
	}
	u.Start, u.From = !l.started, l.position
	l.started, l.pending = true, map[cell.Range]bool{}
	return u, true
}

// attach records the connection to the keeper that has the subscription. lost is called if it ends.
func (l *link) attach(conn *wire.Conn, lost func()) {
	if l.conn = conn; conn != nil {
		l.stopWatch = context.AfterFunc(conn.Context(), lost)
	}
}

// detach gives up the keeper's subscription, whose signals are ignored from now on. The position stays.
func (l *link) detach() {
	if l.stopWatch != nil {
		l.stopWatch()
	}
	*l = link{position: l.position}
}
