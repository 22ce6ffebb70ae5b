// Package budget divides a node's memory among its parts, and admits work by its size.
//
// A [Limit] gives each big buffer its share. A [Pool] is a share that many callers take
// from, and a [Hold] is what one client has of it.
package budget

import (
	"cmp"

	"github.com/pogokv/pogokv/wire"
)

// A Limit is how much memory a node may use, in bytes. Zero means Default.
type Limit int64

const (
	// Default is the limit of a node that sets none.
	Default Limit = 1 << 30
	// Min leaves room for the copies that are made of the largest transaction.
	Min Limit = 256 << 20

	// Large is the size past which a call or a reply has to be admitted. Smaller ones
	// are bounded by their number, and never wait for larger ones.
	Large = 16 << 10
)

// Bytes returns the limit, with the default filled in.
func (l Limit) Bytes() int64 { return int64(cmp.Or(l, Default)) }

// fraction returns so many 64ths of the limit. The shares below leave room for the copies
// that are made on the way, for connections, and for garbage.
func (l Limit) fraction(n int64) int { return int(min(l.Bytes()/64*n, 1<<30)) }

// WriteBuffer bounds the writes that wait for bbolt. A larger one would only lengthen
// a flush and a restart.
func (l Limit) WriteBuffer() int { return min(l.fraction(4), 256<<20) }

// FlushPages bounds the changed pages that bbolt holds for one flush of scattered writes.
func (l Limit) FlushPages() int { return min(l.fraction(8), 512<<20) }

// Retained bounds the entries that are kept only for slow followers.
func (l Limit) Retained() int { return l.fraction(3) }

// Backlog bounds the entries that are not applied yet.
func (l Limit) Backlog() int { return l.fraction(4) }

// Inbox bounds the Raft messages that wait for the driver.
func (l Limit) Inbox() int { return l.fraction(2) }

// KeeperCache bounds the cache of the cells that the node keeps.
func (l Limit) KeeperCache() int { return l.fraction(3) }

// RecentEdits bounds what the node's replicas remember of changed keys, for watches that change keepers.
func (l Limit) RecentEdits() int { return l.fraction(1) }

// Copies bounds the keys and values of demand copies.
func (l Limit) Copies() int { return l.fraction(8) }

// Sending bounds the bytes of large writes that a node or a thin client has sent and not yet
// had answered. Further writes wait unsent in their callers, so they use no extra memory and
// can time out without being in doubt. The bound is small because time in a send queue is
// hidden from the receiver, which might then work on a write whose caller has given up.
func (l Limit) Sending() int { return l.fraction(1) / 4 }

// Proposals bounds the large writes that the node's keepers have taken on.
func (l Limit) Proposals() int { return l.fraction(3) }

// Calls bounds the calls that the node works on for thin clients, and again the
// transactions that it coordinates.
func (l Limit) Calls() int { return l.fraction(2) }

// PeerQueue bounds what waits to be sent over one connection.
func (l Limit) PeerQueue() int { return l.fraction(4) }

// ReadAhead bounds the commands that Redis clients have sent ahead of their turn.
func (l Limit) ReadAhead() int { return l.fraction(4) }

// Scripts bounds what the running scripts of the Redis port allocate.
func (l Limit) Scripts() int { return l.fraction(8) }

// Reply bounds one reply of the Redis port.
func (l Limit) Reply() int { return l.fraction(4) }

// Watches bounds what open watches take before they have anything to report.
func (l Limit) Watches() int { return l.fraction(32) }

// WatchData bounds the changes, versions and values that watches have in memory.
func (l Limit) WatchData() int { return l.fraction(8) }

// Clients bounds the number of connections that thin clients have to one port.
func (l Limit) Clients() int { return int(l.Bytes() / (256 << 10)) }

// Streams bounds the number of streams that a node serves. Each client may need one for its watches.
func (l Limit) Streams() int { return l.Clients() * 5 / 4 }

// Pools are the shares that a node's ports have in common.
type Pools struct {
	Limit Limit
	// Requests has the Redis commands and the HTTP bodies that are being read or run.
	Requests *Pool
	// Replies has the values that were read for Redis and HTTP clients, until they are sent.
	Replies *Pool
	// Wire has the long calls that thin clients and visitors are sending, and the
	// replies that they have yet to read.
	Wire *Pool
}

// NewPools returns empty pools.
func NewPools(l Limit) *Pools {
	return &Pools{Limit: l, Requests: NewPool(l.fraction(4)), Replies: NewPool(l.fraction(2)), Wire: NewPool(l.fraction(4))}
}

// Bound returns o with the bounds on the memory of its connections set.
func (p *Pools) Bound(o wire.Options) wire.Options {
	o.MaxQueue, o.MaxClients = p.Limit.PeerQueue(), p.Limit.Clients()
	o.NewAccount = func(evict func()) wire.Account { return p.Wire.NewHold(evict) }
	return o
}

// An Attachment holds a DB's Pools. kv.DB embeds one under a private name, so that only our own
// packages can reach it.
type Attachment struct{ pools *Pools }

// NewAttachment returns an attachment that holds p.
func NewAttachment(p *Pools) Attachment { return Attachment{p} }

func (s *Attachment) attachment() *Attachment { return s }

// Of returns the pools of a *kv.DB.
func Of(db interface{ attachment() *Attachment }) *Pools { return db.attachment().pools }
