package replica

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// ErrNotLeader is returned for what only a group's leader can do. A change of
// configuration that was under way may still be applied.
var ErrNotLeader = fmt.Errorf("%w: this node does not lead the nest", fault.ErrUnavailable)

// A Machine is the replicated state of one group. It must be safe for concurrent use,
// and may call the group's Wake, Confirm and Damaged at any time.
//
// Load and Apply never overlap, and may wait for the disk. The other methods are
// called by the driver, and must wait neither for the disk nor for a lock that is held
// while reading it.
type Machine interface {
	// Load reads all state from the group's table: before any other call, and again
	// with a new table after a snapshot or a repair.
	Load(*store.Table, Config) error
	// Apply is given every entry in order. It ends by committing the table with the
	// entry's mark, or on an error by rolling the table back. An error that matches
	// fault.ErrCorrupt starts a repair; any other stops the node.
	Apply(Entry) error

	// Lead comes before any entry of term is applied.
	Lead(term uint64)
	// Follow comes once after each Lead, however that leadership ends, and before any
	// entry of a later term is applied.
	Follow()
	// Drain returns the next entry to propose, or nil. After Group.Wake it is called
	// until it returns nil, though perhaps with pauses. The entry is appended in the
	// term given to Lead, or else Follow is called.
	Drain() []byte
	// Confirmed says that a quorum confirmed a round of Group.Confirm, which was asked
	// and answered within the term given to Lead.
	Confirmed(round uint64)
	// Tick comes about every 100 ms between Lead and Follow.
	Tick()
	// Surrender asks the leader to stop serving, and to call done once leadership may
	// pass on. Drain is called until then.
	Surrender(done func())
}

// An Entry is one committed entry of a group's log.
type Entry struct {
	store.Mark
	// Data is nil for Raft's own entries: empty ones, as at the start of a term, and changes
	// of configuration. It is never overwritten.
	Data []byte
	// Replicas is the group's configuration, with this entry applied.
	Replicas Config
}

// A Transport reaches the hosts of other nodes.
type Transport interface {
	// Send copies body for the peer's Host.Receive without blocking, or returns
	// false. An urgent body may overtake others.
	Send(to ident.Node, body []byte, urgent bool) bool
	// OpenStream opens a stream to the peer's Host.ServeStream. Closing it must
	// wake its own Read and Write.
	OpenStream(ctx context.Context, to ident.Node) (io.ReadWriteCloser, error)
}

// Options configures a Host. The callbacks may be nil, and must not wait for the Host.
type Options struct {
	Dir        string // The node's directory.
	Self       ident.Node
	Store      *store.Store
	Transport  Transport
	NewMachine func(*Group) Machine
	Logger     *slog.Logger
	Hooks      *hooks.Hooks
	Memory     budget.Limit
	// NewCensus returns a check of all the rows of a nest's table, which must pass before
	// the table is sent to another node. It may be nil, or return nil.
	NewCensus func(ident.Nest) Census
	// Fatal is told why the host has stopped by itself. Abort must still be called.
	Fatal func(error)
	// Changed is told that a group came or went, or that its leader, term or
	// configuration changed.
	Changed func()
	// OldDirectory is called in place of Fatal if a leader knows this node to have
	// synced entries that it lacks: the directory is an old copy.
	OldDirectory func(error)
}
