// Package front connects a DB with whoever does its work: the node in
// the same process, or for a thin client the one at the other end of a
// connection. It has both ends of that protocol.
package front

import (
	"context"
	"io"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/once"
	"github.com/pogokv/pogokv/kv/internal/base/rights"
	"github.com/pogokv/pogokv/wire"
)

// A Service does the work of a DB. Its callers have checked keys and values, and
// nobody changes the values that it returns.
type Service interface {
	// Peek returns a cell from the hot cache, or nil. It never waits.
	Peek(key string) *cell.Cell
	// Read returns the cells of the first keys: at least one, and as many as fit.
	Read(ctx context.Context, keys []string, quorum bool) ([]cell.Cell, error)
	// Write applies each op on its own. The ops must fit in one call; see Fit.
	Write(ctx context.Context, ops []cell.Op) []cell.Result
	// Commit applies all ops or none; fault.ErrConflict means none, this time. turn is the
	// caller's reservation, or zero.
	Commit(ctx context.Context, ops []cell.Op, turn cell.TurnID) ([]cell.Result, error)
	// CommitRanges is Commit with ranges that it checks or deletes. It returns how many cells they had.
	CommitRanges(ctx context.Context, ops []cell.Op, ranges *cell.Ranges, turn cell.TurnID) (int, error)
	Reserver
	Locker
	// CountReadOnly counts a transaction that has succeeded with nothing to commit.
	CountReadOnly()
	// Scan takes one step of a scan; see Pages.
	Scan(ctx context.Context, q cell.Query) (cell.Page, error)
	// Watch reports events until yield returns false, and then returns nil.
	Watch(ctx context.Context, keys cell.Range, yield func(cell.Event) bool) error
	// Administer does one of the rare, administrative things, and writes what comes
	// of it to out.
	Administer(ctx context.Context, req AdminRequest, out io.Writer) error
}

// A Node is a Service that thin clients can share.
type Node interface {
	Service
	// WriteCall is Write for a call that a client has numbered. It leaves to the client the
	// ops whose result is cell.StaleCall.
	WriteCall(ctx context.Context, call once.Call, ops []cell.Op) []cell.Result
	// StartWrite is WriteCall for a caller that must not wait. It sends each op to its
	// keeper once, and calls notify when the answers have come. notify must not block.
	// The write fills results, which has an element for each op. A keeper drops it after
	// timeout, unless that is zero.
	StartWrite(call once.Call, ops []cell.Op, results []cell.Result, timeout time.Duration, notify func(PendingWrite))
	// CommitCall is Commit for a call that a client has numbered.
	CommitCall(ctx context.Context, call once.Call, ops []cell.Op, turn cell.TurnID) ([]cell.Result, error)
	// CommitRangesCall is CommitRanges for such a call.
	CommitRangesCall(ctx context.Context, call once.Call, ops []cell.Op, ranges *cell.Ranges, turn cell.TurnID) (int, error)
	// Settle finds out whether a call was applied, whichever node the client sent it to, and
	// prevents its being applied later. It returns one result for each op of a write, or one
	// for a commit; places is that number. What was not applied has the status cell.StaleCall.
	Settle(ctx context.Context, call once.Call, places int) ([]cell.Result, error)
	// Openings counts the nests that the node knows to have opened since the founding.
	Openings() uint64
	// Seen is at least every version that the node has read or written.
	Seen() uint64
	// SeenIsInRange reports, without waiting, whether the highest version that a client claims to
	// have seen is near this node's own versions or clock. If not, CheckSeen must decide.
	SeenIsInRange(seen uint64) bool
	// CheckSeen refuses a client's claim to have seen a version far above every nest's counter.
	CheckSeen(ctx context.Context, seen uint64) error
	// Numbering numbers the node's own calls.
	Numbering() *once.Numbering
	// CutOff reports whether the node reaches no nest: neither a majority of its voters, nor a keeper on another node.
	CutOff() bool
	// Keeps returns the hashes whose homes this node keeps, by its latest knowledge.
	Keeps() ident.Share
}

// A PendingWrite is a write whose first round is over.
type PendingWrite interface {
	// Done reports whether every op has its result.
	Done() bool
	// InDoubt reports whether some op that has no result yet may have been applied. If not,
	// the caller may abandon the write: only Finish would send those ops again.
	InDoubt() bool
	// Finish goes on until each op has a result, so it waits only if the write is not
	// Done. The write must not be used afterwards.
	Finish(ctx context.Context)
}

// An AdminRequest names an administrative operation. This package only carries it.
type AdminRequest struct {
	Verb string
	Args []byte
	// Rights are those of whoever made the request. The server sets them.
	Rights rights.Rights
	// Repeatable says that a client may send it again if nothing came of it.
	Repeatable bool
}

// The kinds of message between a thin client and its node.
const (
	// KindCall and all kinds above it belong to this package.
	KindCall     wire.Kind = 64 + iota
	kindDraining           // From the node: it is closing, so make new calls elsewhere.
	kindWatch
	kindAdmin
	kindKeeps      // Which homes does the node keep?
	kindDirectCall // A KindCall sent straight to a keeper. Unless it succeeds soon, the client repeats it at its main node.
	kindReadOnly   // Calls Service.CountReadOnly, and has no reply.
	kindRelease    // Calls Service.Release, and has no reply.
)

// fitBytes is about how much one call carries.
const fitBytes = 4 << 20

// Fit returns how many of n items, of the given sizes, go into one call.
func Fit(n int, size func(i int) int) int {
	total := 0
	for i := range min(n, cell.MaxPage) {
		if total += size(i); i > 0 && total > fitBytes {
			return i
		}
	}
	return min(n, cell.MaxPage)
}
