package kv

import (
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// Match these with errors.Is. They match across the network too.
var (
	// ErrNotFound means that the key is absent, or that there is no such feed.
	ErrNotFound = fault.ErrNotFound
	// ErrConditionFailed means that a write's condition did not hold, so it
	// changed nothing.
	ErrConditionFailed = fault.ErrConditionFailed
	// ErrConflict means that a transaction kept meeting others and gave up. It
	// changed nothing.
	ErrConflict = fault.ErrConflict
	// ErrUnavailable means that the call was not applied and never will be, so
	// it is safe to try again.
	ErrUnavailable = fault.ErrUnavailable
	// ErrUnknownOutcome means that a write was on its way when its context ended
	// or the DB closed. It may yet be applied, so repeat it only if applying it
	// twice is harmless. A failover does not cause it, if the call has a few
	// seconds to wait. A [DB.Batch] that only partly got through gives it too.
	ErrUnknownOutcome = fault.ErrUnknownOutcome
	// ErrTooLarge means that a key, a value or a transaction is past its limit.
	ErrTooLarge = fault.ErrTooLarge
	// ErrNoSpace means that the disk is full, or nearly. Reads and deletes go on
	// for as long as they can.
	ErrNoSpace = fault.ErrNoSpace
	// ErrCorrupt means that stored data fails its checks.
	ErrCorrupt = fault.ErrCorrupt
	// ErrDenied means that the secret or token is missing, is wrong, or does not
	// allow the call.
	ErrDenied = fault.ErrDenied
	// ErrClosed means that the DB was closed, or has stopped; see [DB.Err].
	ErrClosed = fault.ErrClosed
	// ErrInvalid means that an argument or a setting makes no sense.
	ErrInvalid = fault.ErrInvalid
	// ErrInUse means that another DB, in this process or another, has the
	// directory open.
	ErrInUse = fault.ErrInUse
	// ErrNotInteger means that Add found a value that is not a counter.
	ErrNotInteger = fault.ErrNotInteger
	// ErrOverflow means that Add would have passed the range of an int64.
	ErrOverflow = fault.ErrOverflow
	// ErrSnapshotGone means that a scan or a backup cannot go on: more has changed
	// since it began than a nest keeps for it, or it was cut off from the cluster for a
	// minute. Start it again.
	ErrSnapshotGone = fault.ErrSnapshotGone
	// ErrFeedGone means that a feed no longer has all that follows a cursor. Start
	// again from [FromState].
	ErrFeedGone = fault.ErrFeedGone
)

// What is past these limits is refused at once with [ErrTooLarge].
const (
	MaxKeyBytes   = cell.MaxKey      // 4 KiB
	MaxValueBytes = cell.MaxValue    // 8 MiB
	MaxTxKeys     = cell.MaxTxnKeys  // 10,000 keys, read or written
	MaxTxRanges   = cell.MaxRanges   // 1,000 scans in a transaction, of any size
	MaxTxBytes    = cell.MaxTxnBytes // 16 MiB of keys and written values
)
