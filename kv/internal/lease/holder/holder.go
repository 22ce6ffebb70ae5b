// Package holder is a node's side of its demand copies: it takes grants, obeys
// invalidations, and says which leases to renew. Package lease has the protocol.
//
// Whatever a keeper sends must be given to the Holder by the connection's
// reader, in the order in which it came.
package holder

import (
	"bytes"
	"sync"
	"sync/atomic"

	"github.com/pogokv/pogokv/kv/internal/balance/ants"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/clock"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/lease"
	"github.com/pogokv/pogokv/kv/internal/lease/hot"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// A Holder is safe for concurrent use.
type Holder struct {
	// Table has the copies that may be read while their lease lasts.
	Table *hot.Table

	ants  *ants.Ants
	count atomic.Int64 // len(copies)

	mu      sync.Mutex
	copies  map[string]*demandCopy
	tenures []tenure // By nest, with room for those that have yet to be made.
	closed  bool
}

// A tenure is the latest epoch that a nest's keepers have told us of.
type tenure struct {
	epoch  lease.Epoch
	link   lease.Link
	lease  *hot.Lease // Nil once we have dropped the epoch.
	copies int
	stale  []string // Copies of earlier epochs, to be granted again.
}

// A demandCopy takes a slot, whether or not it can be read at present.
type demandCopy struct {
	nest  ident.Nest
	epoch lease.Epoch
	grant uint64 // Zero from an invalidation to the refresh.
	cell  cell.Cell
}

// New returns a holder with no copies.
func New(c *clock.Clock, a *ants.Ants) *Holder {
	return &Holder{Table: hot.New(c, 0), ants: a, copies: map[string]*demandCopy{}, tenures: make([]tenure, ident.MaxNests)}
}

// Len counts the copies.
func (h *Holder) Len() int { return int(h.count.Load()) }

// enter returns the tenure of an epoch that a keeper names, starting it if it is
// new. It returns nil for one that is over, and tells the keeper so.
func (h *Holder) enter(link lease.Link, nest ident.Nest, epoch lease.Epoch) *tenure {
	if nest >= ident.MaxNests {
		return nil
	}
	t := &h.tenures[nest]
	if t.epoch.Before(epoch) && !h.closed {
		if t.lease != nil {
			t.link = link // If the keeper is the same, it still waits for the old epoch.
			h.leave(nest)
		}
		t.epoch, t.link, t.lease = epoch, link, &hot.Lease{Nest: nest}
		t.stale = h.keysOf(nest)
	}
	if t.epoch != epoch || t.lease == nil {
		link.Notify(lease.Notice{Kind: lease.Drop, Nest: nest, Epoch: epoch})
		return nil
	}
	return t
}

// leave drops the present epoch of nest. Its copies can no longer be read.
func (h *Holder) leave(nest ident.Nest) {
	t := &h.tenures[nest]
	if t.lease != nil {
		t.lease.End()
		t.lease = nil
		t.link.Notify(lease.Notice{Kind: lease.Drop, Nest: nest, Epoch: t.epoch})
	}
}

func (h *Holder) keysOf(nest ident.Nest) (keys []string) {
	if h.tenures[nest].copies == 0 {
		return nil
	}
	for key, c := range h.copies {
		if c.nest == nest {
			keys = append(keys, key)
		}
	}
	return keys
}

// Receive takes the lease and the grants that ride on the reply to q, which was
// sent at asked.
func (h *Holder) Receive(link lease.Link, asked clock.Instant, q *msg.Request, reply *msg.Reply) {
	regrant := q.Verb == msg.Read && q.Purpose == msg.ForRegrant
	if reply.Extension.Epoch == (lease.Epoch{}) && !regrant {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	var t *tenure
	if reply.Extension.Epoch != (lease.Epoch{}) {
		if t = h.enter(link, q.Nest, reply.Extension.Epoch); t != nil && reply.Extension.For > 0 {
			t.lease.Extend(asked.Add(reply.Extension.For))
		}
	}
	for i, want := range q.Wants {
		var res cell.Result
		if reply.Outcome == msg.Served {
			res = reply.Results[i]
		}
		c := h.copies[want.Key]
		switch {
		case res.Grant == 0 || t == nil:
			if regrant && c != nil && c.nest == q.Nest && c.epoch != h.tenures[q.Nest].epoch {
				h.drop(want.Key, c)
			}
		case res.Status != cell.Same:
			h.install(q.Nest, want.Key, res.Grant, res.Cell, 0, 0)
		case c != nil && c.cell.Version == want.Have:
			h.install(q.Nest, want.Key, res.Grant, c.cell, 0, 0)
		default:
			h.returnCopy(q.Nest, want.Key, res.Grant)
		}
	}
}

// Notify obeys a notice from a keeper.
func (h *Holder) Notify(link lease.Link, n lease.Notice) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.enter(link, n.Nest, n.Epoch) == nil {
		return
	}
	// A copy of the key that another nest granted is not this keeper's business.
	c := h.copies[n.Key]
	if c != nil && c.nest != n.Nest {
		c = nil
	}
	switch n.Kind {
	case lease.Invalidate:
		if c != nil {
			h.suspend(n.Key, c)
		}
		link.Notify(lease.Notice{Kind: lease.Confirm, Nest: n.Nest, Epoch: n.Epoch, Number: n.Number})
	case lease.Refresh:
		if c == nil {
			h.returnCopy(n.Nest, n.Key, n.Number)
		} else {
			h.install(n.Nest, n.Key, n.Number, n.Cell, n.Writes, n.InvalidatedHolders)
		}
	case lease.Gone:
		if c != nil && c.grant == 0 {
			h.drop(n.Key, c)
		}
	case lease.Recall:
		h.leave(n.Nest)
	}
}

// install takes a grant of the present epoch, or gives it back for want of a slot.
// writes and sharers are those of a Refresh notice, and otherwise zero.
func (h *Holder) install(nest ident.Nest, key string, grant uint64, value cell.Cell, writes, sharers int) {
	t, c, size := &h.tenures[nest], h.copies[key], len(key)+len(value.Value)
	if c != nil && c.nest != nest {
		h.evict(key, c)
		c = nil
	}
	switch {
	case c != nil:
		h.suspend(key, c)
		if !h.ants.KeepCopy(key, size, writes, sharers) {
			h.drop(key, c)
			c = nil
		}
	case h.ants.TakeCopy(key, size):
		c = &demandCopy{nest: nest}
		h.copies[key] = c
		h.count.Add(1)
		t.copies++
	}
	if c == nil {
		h.returnCopy(nest, key, grant)
		return
	}
	value.Value = bytes.Clone(value.Value)
	c.epoch, c.grant, c.cell = t.epoch, grant, value
	h.Table.Put(&hot.Entry{Key: key, Cell: value, Lease: t.lease})
}

func (h *Holder) returnCopy(nest ident.Nest, key string, grant uint64) {
	t := &h.tenures[nest]
	t.link.Notify(lease.Notice{Kind: lease.Return, Nest: nest, Epoch: t.epoch, Number: grant, Key: key})
}

// suspend makes a copy unreadable, and leaves it its slot.
func (h *Holder) suspend(key string, c *demandCopy) {
	if c.grant == 0 {
		return
	}
	c.grant = 0
	if e := h.Table.Remove(key); e != nil {
		h.ants.Use(key, e.TakeReads())
	}
}

func (h *Holder) drop(key string, c *demandCopy) {
	h.suspend(key, c)
	delete(h.copies, key)
	h.count.Add(-1)
	h.tenures[c.nest].copies--
	h.ants.DropCopy(key)
}

// evict drops a copy, and only then tells its keeper.
func (h *Holder) evict(key string, c *demandCopy) {
	grant, t := c.grant, &h.tenures[c.nest]
	h.drop(key, c)
	if grant != 0 && c.epoch == t.epoch && t.lease != nil {
		h.returnCopy(c.nest, key, grant)
	}
}

// Evict drops the copies of keys, where there are any.
func (h *Holder) Evict(keys ...string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, key := range keys {
		if c := h.copies[key]; c != nil {
			h.evict(key, c)
		}
	}
}

// Yield stops reading our copies from nest of the keys that ops write, and
// returns the grants to name in the write.
func (h *Holder) Yield(nest ident.Nest, ops []cell.Op) (yielded []lease.Notice) {
	for i := range ops {
		key := ops[i].Key
		if h.Len() == 0 || !ops[i].Action.Changes() || h.Table.Find(key) == nil {
			continue
		}
		h.mu.Lock()
		if c := h.copies[key]; c != nil && c.nest == nest && c.grant != 0 {
			yielded = append(yielded, lease.Notice{Kind: lease.Return, Nest: nest, Epoch: c.epoch, Number: c.grant, Key: key})
			h.suspend(key, c)
		}
		h.mu.Unlock()
	}
	return yielded
}

// Nests lists the nests from which we have copies, whose leases need renewing.
func (h *Holder) Nests() (nests []ident.Nest) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := range h.tenures {
		if h.tenures[i].copies > 0 {
			nests = append(nests, ident.Nest(i))
		}
	}
	return nests
}

// CopiesToRegrant takes up to limit copies from nest that belong to an earlier epoch, to
// ask for them again by version.
func (h *Holder) CopiesToRegrant(nest ident.Nest, limit int) (wants []msg.Want) {
	h.mu.Lock()
	defer h.mu.Unlock()
	t := &h.tenures[nest]
	for len(t.stale) > 0 && len(wants) < limit {
		key := t.stale[0]
		t.stale = t.stale[1:]
		if c := h.copies[key]; c != nil && c.nest == nest && c.epoch != t.epoch {
			wants = append(wants, msg.Want{Key: key, Have: c.cell.Version})
		}
	}
	return wants
}

// Abandon drops every copy from nest, which this node now keeps itself.
func (h *Holder) Abandon(nest ident.Nest) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.leave(nest)
	for _, key := range h.keysOf(nest) {
		h.drop(key, h.copies[key])
	}
}

// Close returns every lease, so that no writer has to wait one out, and takes
// no more. It returns the links down which it said so.
func (h *Holder) Close() (told []lease.Link) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	for i := range h.tenures {
		if h.tenures[i].lease != nil {
			told = append(told, h.tenures[i].link)
		}
		h.leave(ident.Nest(i))
	}
	return told
}
