package kv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/guard"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// Config says what kind of node Open makes. Only Dir is needed.
type Config struct {
	// Dir holds the node's data, and is made if need be. A visitor has none.
	Dir string
	// Name tells the node from others in the cluster. Empty picks one.
	Name string
	// Listen is the TCP address for peers and clients. Empty means no port.
	Listen string
	// Advertise is the address at which peers reach this node, if it is not the
	// one that it listens on. A node that listens on all interfaces advertises the
	// first that is routable. A wildcard such as 0.0.0.0 is refused.
	Advertise string
	// Join lists addresses of the cluster's members. An empty node joins them,
	// or founds the cluster with them if all are empty and share this list.
	// A name stands for all of its addresses.
	Join []string
	// Expect is how many empty nodes must be up before they found a cluster. It is
	// needed where Join has one name for several nodes, or a name for this node
	// alone, since a name's addresses may appear one by one. Without it such a node
	// only joins, and waits. It has no effect once the cluster exists.
	Expect int
	// Zone names what fails together, such as a rack. Replicas are spread over
	// as many zones as there are. Written "region/zone", it also names a region: see
	// [DB.SetSurvival].
	Zone string
	// Visitor makes a node with no directory, port or vote, which keeps copies
	// of the cells that it reads often.
	Visitor bool

	// Floor is the least number of members that hold each cell; zero means 3.
	// It counts only when a cluster is founded; see [DB.SetFloor].
	Floor int
	// Nests is the number of Raft groups over which a new cluster splits its keys.
	// Zero, which suits nearly everyone, leaves that to the cluster. Either way it
	// makes more as members join, so that each member leads one.
	Nests int
	// Lease is how long a node may answer reads unasked; zero means one second.
	// It is fixed when the cluster is founded, and should be well above the
	// longest round trip. A failover takes a little longer than this.
	Lease time.Duration
	// ReplaceAfter is how long a member may be silent before its replicas are
	// rebuilt on others; zero means 30 seconds.
	ReplaceAfter time.Duration

	// MaxMemory bounds the node's memory in bytes, whatever clients send. Zero means
	// 1 GiB, and the least is 256 MiB. Buffers, caches and queues each get a share, and
	// calls that find no room in time fail with [ErrUnavailable]. Go frees garbage late
	// unless it knows a limit too, so set GOMEMLIMIT to this plus the program's own needs.
	MaxMemory int64

	// MaxCells bounds this node's slots: its demand copies, and the cells that
	// it keeps away from their home. Zero means 250,000.
	MaxCells int
	// HalfLife is how soon demand is forgotten; zero means 30 minutes.
	HalfLife time.Duration
	// DisablePlacement stops this node from copying and moving cells.
	DisablePlacement bool

	// Secret, from [NewSecret], puts all traffic under mutually authenticated
	// TLS. Every member needs the same one; see [DB.RotateSecret].
	Secret string
	// Token lets a visitor join without the Secret. It then has that token's rights.
	Token string
	// Insecure allows listening beyond loopback without a Secret.
	Insecure bool

	// Listener is used in place of Listen. The DB closes it, even if Open fails.
	// Unless its address is loopback or a Unix socket, it needs Secret or Insecure.
	Listener net.Listener
	// DialContext makes the connections to peers. Nil uses TCP. It is given the
	// names in Join unresolved, unless Expect is set.
	DialContext func(ctx context.Context, network, addr string) (net.Conn, error)
	// Logger is told what the node does. Nil discards it.
	Logger *slog.Logger
	// SlowCall is how long a call takes before Logger is warned of it; zero means one
	// second. At most one call a second is logged, with its first key and never a value.
	SlowCall time.Duration

	testHooks //nolint:unused // Package hooks reaches it through its promoted method.
}

// testHooks is where kvtest and the simulation put a node's hooks.
type testHooks = hooks.Attachment //nolint:unused // Config embeds it.

const (
	defaultMaxCells = 250_000
	defaultHalfLife = 30 * time.Minute
	// A lease is renewed on the heartbeat, so it must span several.
	minLease = 300 * time.Millisecond
	maxLease = time.Minute
	maxFloor = 9
)

// withDefaults returns a copy of c with the blanks filled in, or every conflict
// among its settings. The cluster layer has the defaults of those it stores.
func (c Config) withDefaults() (Config, error) {
	c.Join = slices.Clone(c.Join)
	c.MaxCells = cmp.Or(c.MaxCells, defaultMaxCells)
	c.HalfLife = cmp.Or(c.HalfLife, defaultHalfLife)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))

	var errs []error
	refuse := func(bad bool, why string) {
		if bad {
			errs = append(errs, fmt.Errorf("%w: %s", ErrInvalid, why))
		}
	}
	hasPort := c.Listen != "" || c.Listener != nil
	if c.Visitor {
		refuse(c.Dir != "" || hasPort, "a visitor has no directory and no port")
		refuse(len(c.Join) == 0, "a visitor needs members to join")
	} else {
		refuse(c.Token != "", "a member needs the cluster's secret; only a visitor can join with a token")
		refuse(c.Dir == "", "no directory is given")
		refuse(len(c.Join) > 0 && !hasPort, "a member that joins a cluster needs an address to listen on")
	}
	refuse(c.Listen != "" && c.Listener != nil, "both Listen and Listener are set")
	refuse(c.Advertise != "" && !hasPort, "an address is advertised, but the node does not listen")
	refuse(slices.Contains(c.Join, ""), "the join list has an empty address")
	refuse(c.Expect < 0, fmt.Sprintf("the number of nodes to expect is negative (%d)", c.Expect))
	refuse(c.Expect > 1 && len(c.Join) == 0, fmt.Sprintf("%d nodes are expected, but there is no join list on which to find them", c.Expect))
	refuse(c.Floor < 0 || c.Floor > maxFloor, fmt.Sprintf("the floor is %d, and must be from 1 to %d", c.Floor, maxFloor))
	refuse(c.Nests < 0 || c.Nests > ident.MaxNests, fmt.Sprintf("%d nests are asked for, and there can be 1 to %d", c.Nests, ident.MaxNests))
	refuse(c.Lease != 0 && (c.Lease < minLease || c.Lease > maxLease), fmt.Sprintf("the lease is %v, and must be from %v to %v", c.Lease, minLease, maxLease))
	refuse(c.SlowCall < 0, fmt.Sprintf("slow-call is negative (%v)", c.SlowCall))
	refuse(c.ReplaceAfter < 0, fmt.Sprintf("replace-after is negative (%v)", c.ReplaceAfter))
	refuse(c.MaxMemory != 0 && c.MaxMemory < int64(budget.Min), fmt.Sprintf("max-memory is %d bytes, and must be at least 256 MiB", c.MaxMemory))
	refuse(c.MaxCells < 0, fmt.Sprintf("max-cells is negative (%d)", c.MaxCells))
	refuse(c.HalfLife < 0, fmt.Sprintf("the half-life is negative (%v)", c.HalfLife))
	return c, errors.Join(errs...)
}

// listen returns the node's listener, or nil if it has no port.
func (c Config) listen(ctx context.Context) (net.Listener, error) {
	l := c.Listener
	if c.Listen != "" {
		var err error
		if l, err = new(net.ListenConfig).Listen(ctx, "tcp", c.Listen); err != nil {
			return nil, fmt.Errorf("cannot listen on %s: %w", c.Listen, err)
		}
	}
	if l == nil || c.Secret != "" || c.Insecure {
		return l, nil
	}
	if addr := l.Addr(); !guard.Local(addr) {
		_ = l.Close()
		return nil, fmt.Errorf("%w: anyone who reaches %s could read and change everything; give the cluster a secret, or allow it as insecure", ErrInvalid, addr)
	}
	return l, nil
}

// DialConfig says which cluster Dial reaches, and with what rights.
type DialConfig struct {
	// Addrs lists members. They are tried in order, and the client moves on to
	// the next when its node dies or cannot reach the others.
	Addrs []string
	// Direct connects to all of Addrs, and sends a get or a small write of one key
	// straight to the member that keeps the key's home. That saves a hop, but draws
	// no cell or copy towards the client, so list only members that are equally near.
	// A cluster's only busy client does better without it: the keys come to its node.
	Direct bool
	// Token, from [DB.CreateToken] or [NewToken], lets the client into a secured cluster.
	Token string
	// Secret does so too, and also allows changing the cluster.
	Secret string
	// DialContext makes the connections. Nil uses TCP.
	DialContext func(ctx context.Context, network, addr string) (net.Conn, error)
	// Logger is told of lost connections. Nil discards it.
	Logger *slog.Logger
}
