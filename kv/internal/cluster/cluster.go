// Package cluster makes a node part of a cluster: its identity, founding and
// joining, its connections, and gossip of the roster and of who keeps each
// nest. It owns the store, the replica host and the port, and knows nothing of
// cells. The roster is the list of members, which the registry group replicates.
//
// A Cluster only holds the parts together. Each has one job, and its own lock if any:
//
//	membership  the roster and each member's latest start, kept in the node's record
//	gate        the handshake: who this node is, and whom it lets in
//	warden      which secret and tokens are good
//	prober      short connections to the join list
//	joiner      joins or founds a cluster, as candidates decides
//	peerSet     a connection to every member, and which of them are up
//	groupTable  who keeps and holds each Raft group
//	gossiper    spreads the roster, the starts and the group table
//	registrar   changes the roster, through the registry's keeper
//	cleaner     drops removed replicas, and retires drained members
//	grower      makes nests, and asks for handovers of homes
//	observer    combines the parts into a View
//	dispatcher  passes each message to its part
//
// Only the gossiper calls other parts with its lock held, so the rest may be used
// from any callback. Create, Recover and Replay work on stopped directories.
package cluster

import (
	"sync"
	"sync/atomic"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/floor"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/replica"
	"github.com/pogokv/pogokv/wire"
)

// A Cluster is one node's part in a cluster. It is safe for concurrent use.
type Cluster struct {
	opts       Options
	life       *lifetime
	changes    *broadcast
	wakeGossip wakeup
	load       load

	// Set before the node answers anyone.
	self    identity
	store   *store.Store
	members *membership
	gate    *gate
	warden  *warden
	prober  *prober
	peers   *peerSet

	// Set before the gate opens.
	settings  Settings
	groups    *groupTable
	observer  *observer
	handler   wire.Handler
	host      atomic.Pointer[replica.Host] // The attached layers may ask for it sooner.
	enforcer  *floor.Enforcer
	gossiper  *gossiper
	registrar *registrar
	readiness *readiness

	closeOnce sync.Once
	released  chan struct{}
	closeErr  error // Set before released is closed.
}

// Self returns this node's id.
func (c *Cluster) Self() ident.Node { return c.self.id }

// Addr returns the address that this node advertises, or "" if it has no port.
func (c *Cluster) Addr() string { return c.self.addr }

// Settings returns what was fixed when the cluster was made.
func (c *Cluster) Settings() Settings { return c.settings }

// Store returns nil for a visitor.
func (c *Cluster) Store() *store.Store { return c.store }

// Host returns nil for a visitor, and until the groups are open.
func (c *Cluster) Host() *replica.Host { return c.host.Load() }

// Conn returns the connection to n, or nil. It takes no lock.
func (c *Cluster) Conn(n ident.Node) *wire.Conn { return c.peers.conn(n) }

// Keeper returns the best guess at who keeps n, which may be this node, or zero
// if there is none. It takes no lock.
func (c *Cluster) Keeper(n ident.Nest) ident.Node { return c.groups.keeper(n) }

// Nearest returns this node, or for a visitor the live member that answers
// soonest (zero if none does). It takes no lock.
func (c *Cluster) Nearest() ident.Node {
	if !c.self.visitor {
		return c.self.id
	}
	return ident.Node(c.peers.nearest.Load())
}

// ReplacedByOtherCluster reports whether this node reaches nobody of its own cluster, and
// another cluster answers at a member's address.
func (c *Cluster) ReplacedByOtherCluster() bool { return c.peers.onlyOtherCluster() }

// Denied reports whether this is a visitor that reaches no member, and whose secret or
// token one of them has refused.
func (c *Cluster) Denied() bool { return c.self.visitor && c.peers.onlyDenied() }

// View returns the cluster as this node sees it. It needs no quorum.
func (c *Cluster) View() View { return c.observer.view() }

// Changed returns a channel that is closed at the next change of a keeper, a
// configuration, a connection or the roster. It takes no lock.
func (c *Cluster) Changed() <-chan struct{} { return c.changes.next() }

// spreadChange wakes those on this node who wait for a change, and has the peers told.
func (c *Cluster) spreadChange() {
	c.wakeGossip.wake()
	c.changes.notify()
}

// CrashPoint stops the node if a test wants it to crash at the named step of the
// layers above. It reports whether the node lives on.
func (c *Cluster) CrashPoint(name string) bool { return c.life.crashPoint(name) == nil }

// Done is closed when the node stops, for whatever reason.
func (c *Cluster) Done() <-chan struct{} { return c.life.ctx.Done() }

// Err says why the node stopped: fault.ErrClosed after Close, nil while it runs.
func (c *Cluster) Err() error { return c.life.err() }
