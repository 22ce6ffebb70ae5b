package kv

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/cluster"
	"github.com/pogokv/pogokv/kv/internal/node"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
	"github.com/pogokv/pogokv/placement"
	"github.com/pogokv/pogokv/wire"
)

// Open starts a node, and returns when it can serve. By then its replicas have
// caught up, so a rolling restart may go on to stop the next member. A member
// waits for its cluster until ctx ends. ctx bounds only the opening; the node
// runs until [DB.Close].
func Open(ctx context.Context, cfg Config) (*DB, error) {
	cfg, err := cfg.withDefaults()
	var identity *wire.Identity
	if err == nil {
		identity, err = newIdentity(cfg.Secret, cfg.Token)
	}
	if err != nil {
		if cfg.Listener != nil {
			_ = cfg.Listener.Close()
		}
		return nil, err
	}
	listener, err := cfg.listen(ctx)
	if err != nil {
		return nil, err
	}
	memory := budget.NewPools(budget.Limit(cfg.MaxMemory))
	n, err := node.Start(ctx, node.Options{
		Cluster: cluster.Options{
			Dir: cfg.Dir, Visitor: cfg.Visitor, Name: cfg.Name, Zone: cfg.Zone,
			Advertise: cfg.Advertise, Listener: listener, Join: cfg.Join, Expect: cfg.Expect,
			Floor: cfg.Floor, Nests: cfg.Nests, Lease: cfg.Lease, ReplaceAfter: cfg.ReplaceAfter,
			Identity: identity, DialContext: cfg.DialContext, Logger: cfg.Logger, Hooks: hooks.Of(&cfg), Memory: memory,
		},
		Colony:       placement.Params{MaxCells: cfg.MaxCells, MaxCopyBytes: int64(memory.Limit.Copies()), HalfLife: cfg.HalfLife},
		PlacementOff: cfg.DisablePlacement,
		SlowCall:     cfg.SlowCall,
		Administer:   operate,
	})
	if err != nil {
		return nil, err
	}
	db := &DB{memoryPools: budget.NewAttachment(memory), service: n, node: n, identity: identity, life: n.Life, release: n.Close}
	if identity.IsToken() {
		db.pass = n.Cluster.Pass(identity.Key())
		db.service = front.Guard(n, db.pass)
	}
	db.scanner = front.NewAttachment(db.service)
	return db, nil
}

// Dial returns a thin client: the node that it reaches does the work, and is the
// one whose demand counts. It fails with [ErrUnavailable] if no address answers.
// Later it reconnects by itself, but only to the cluster that it first met: one that
// is founded anew, restored or recovered takes a new Dial.
//
// Within one site, [DialConfig.Direct] is faster.
func Dial(ctx context.Context, cfg DialConfig) (*DB, error) {
	if len(cfg.Addrs) == 0 || slices.Contains(cfg.Addrs, "") {
		return nil, fmt.Errorf("%w: an address to dial is missing", ErrInvalid)
	}
	identity, err := newIdentity(cfg.Secret, cfg.Token)
	if err != nil {
		return nil, err
	}
	life, end := context.WithCancelCause(context.Background())
	client, err := front.Dial(ctx, life, slices.Clone(cfg.Addrs), cfg.Direct, wire.Options{
		Identity: identity, DialContext: cfg.DialContext, Logger: cfg.Logger,
	})
	if err != nil {
		end(ErrClosed)
		return nil, err
	}
	return &DB{memoryPools: budget.NewAttachment(budget.NewPools(budget.Default)), scanner: front.NewAttachment(client), service: client, identity: identity, life: life, release: func() error {
		end(ErrClosed)
		client.Close()
		return nil
	}}, nil
}

// Addr returns the address at which others reach this node. It is empty for one
// with no port, and for a thin client.
func (db *DB) Addr() string {
	if db.node == nil {
		return ""
	}
	return db.node.Cluster.Addr()
}

// ServeClients lets thin clients use this node through l, until ctx ends or the
// DB does. It closes l. There is no TLS and no token: whoever can connect has
// every right, so use it with something like a Unix socket that only the owner
// can open.
func (db *DB) ServeClients(ctx context.Context, l net.Listener) error {
	if db.node == nil {
		return errors.Join(fmt.Errorf("%w: a thin client serves no others", ErrInvalid), l.Close())
	}
	if db.pass != nil {
		return errors.Join(fmt.Errorf("%w: a DB that is limited to a token cannot give its clients every right", ErrDenied), l.Close())
	}
	return db.node.ServeClients(ctx, l)
}
