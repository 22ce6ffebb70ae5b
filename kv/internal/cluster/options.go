package cluster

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
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/replica"
	"github.com/pogokv/pogokv/wire"
)

// What a zero in Options stands for.
const (
	DefaultFloor        = 3
	DefaultLease        = time.Second
	DefaultReplaceAfter = 30 * time.Second
)

// Settings are fixed when the cluster is made.
type Settings struct {
	Cluster uint64
	Nests   int // The homes with which the cluster was founded. Cluster.Nests has the present nests.
	Lease   time.Duration
}

// Options describes one node.
type Options struct {
	Dir     string // Empty for a visitor.
	Visitor bool
	// Name and Zone default to those that the directory had last. A new node
	// is named after its id.
	Name, Zone string
	// Advertise is where others reach this node. The default is the
	// listener's address.
	Advertise string
	// Listener is owned from Start on. Nil means no port.
	Listener net.Listener
	Join     []string
	// Expect is the least number of nodes that found a cluster through Join.
	Expect int
	// LookupHost gives the addresses of a name in Join. See defaultLookup for nil.
	LookupHost func(ctx context.Context, host string) ([]string, error)

	// Floor, Nests and Lease count only when this node founds the cluster.
	Floor, Nests int
	Lease        time.Duration
	ReplaceAfter time.Duration

	// Memory has the node's limit, and its pools. Nil means the default limit.
	Memory *budget.Pools

	Identity    *wire.Identity
	DialContext func(ctx context.Context, network, addr string) (net.Conn, error)
	Logger      *slog.Logger
	Hooks       *hooks.Hooks

	// Attach is called once, when the id and Settings are known, before any
	// group starts. The handler gets the kinds from FirstUserKind up, and the
	// end of every connection. The function makes the machine of each nest.
	Attach func(*Cluster) (wire.Handler, func(*replica.Group) replica.Machine)
	// StageNest fills the table of each nest that this node founds.
	// Nil leaves them empty.
	StageNest func(table *store.Staging, founded time.Time) error
	// Serving reports whether the machine of a
	// nest that this node leads is serving. Nil means that it always is.
	Serving func(*replica.Group) bool
}

func (o Options) withDefaults() Options {
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	if o.Memory == nil {
		o.Memory = budget.NewPools(budget.Default)
	}
	if o.Hooks == nil {
		o.Hooks = &hooks.Hooks{}
	}
	if o.Listener != nil && o.Advertise == "" {
		o.Advertise = reachable(o.Listener.Addr())
	}
	if o.LookupHost == nil {
		o.LookupHost = defaultLookup(o)
	}
	if o.StageNest == nil {
		o.StageNest = func(*store.Staging, time.Time) error { return nil }
	}
	o.ReplaceAfter = cmp.Or(o.ReplaceAfter, DefaultReplaceAfter)
	o.Join = slices.Compact(slices.Sorted(slices.Values(o.Join)))
	return o
}

func (o Options) check() error {
	errs := []error{checkShape(o.Floor, o.Nests, o.Lease), checkAdvertised(o.Advertise)}
	refuse := func(wrong bool, text string) {
		if wrong {
			errs = append(errs, fmt.Errorf("%w: %s", fault.ErrInvalid, text))
		}
	}
	refuse(o.Visitor && len(o.Join) == 0, "a visitor needs the address of a member to join")
	refuse(o.Visitor && (o.Dir != "" || o.Listener != nil), "a visitor has neither a directory nor a port")
	refuse(!o.Visitor && o.Dir == "", "a member needs a directory")
	refuse(!o.Visitor && o.Listener == nil && len(o.Join) > 0, "a member that joins others needs an address to listen on")
	refuse(o.ReplaceAfter < 0, "replace-after must not be negative")
	labels := registry.Member{ID: 1, Name: cmp.Or(o.Name, "unnamed"), Zone: o.Zone, Addr: o.Advertise}
	return errors.Join(append(errs, labels.Check())...)
}

// checkShape vets the founding options, in which zero means the default.
func checkShape(floor, nests int, lease time.Duration) error {
	if nests < 0 || nests > ident.MaxNests {
		return fmt.Errorf("%w: a cluster has between 1 and %d nests, not %d", fault.ErrInvalid, ident.MaxNests, nests)
	}
	if lease < 0 {
		return fmt.Errorf("%w: the lease must not be negative", fault.ErrInvalid)
	}
	return registry.CheckFloor(cmp.Or(floor, DefaultFloor))
}

// warnOfIgnored logs the founding options that the cluster contradicts.
func (o Options) warnOfIgnored(s Settings, floor int) {
	if o.Nests != 0 && o.Nests != s.Nests {
		o.Logger.Warn("ignoring the nests option: it counts only when a cluster is made", "given", o.Nests, "founded", s.Nests)
	}
	if o.Lease != 0 && o.Lease != s.Lease {
		o.Logger.Warn("ignoring the lease option: its length was fixed when the cluster was made", "given", o.Lease, "actual", s.Lease)
	}
	if o.Floor != 0 && o.Floor != floor {
		o.Logger.Warn("ignoring the floor option: use `kv floor` to change the floor of an existing cluster", "given", o.Floor, "actual", floor)
	}
}

// Memory returns the node's limit and pools.
func (c *Cluster) Memory() *budget.Pools { return c.opts.Memory }
