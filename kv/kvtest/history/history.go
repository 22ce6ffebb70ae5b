// Package history holds what clients asked and were told, and judges it against
// the database's promises. It reads no clock and makes no call. Times count from
// the start of the run.
package history

import (
	"fmt"
	"time"
)

// A History is all that the clients of one run saw.
type History struct {
	Ops       map[string][]Op // By key.
	Scans     []Scan
	Watches   [][]Sighting // One list for each call of Watch.
	Transfers []Transfer   // Each teller's in order.
	Audits    []Audit
	Marks     []Mark
	Snapshots []Snapshot
	// Feed has what a feed told of the keys in Ops. It is judged only if it was read to its end.
	Feed        []Change
	FeedIsWhole bool

	// Total is what the accounts hold together.
	Total int64
	// Skew is how far the wall clock, which rules expiry, strayed from ours.
	Skew time.Duration
}

// An Outcome is what a client was told of a write.
type Outcome string

// The outcomes.
const (
	Done    Outcome = "done"
	Failed  Outcome = "condition failed"
	Refused Outcome = "not applied"
	Unknown Outcome = "unknown"
)

// A Kind is a kind of Op. All but Put and Delete are reads.
type Kind string

// The kinds.
const (
	Put       Kind = "put"
	Delete    Kind = "delete"
	Get       Kind = "get"
	QuorumGet Kind = "quorum get"
	Scanned   Kind = "scan"       // What a scan or a watch's listing had, or lacked.
	Final     Kind = "final read" // After all faults and writes.
)

// A Cell is what a key holds. The zero value is an absent key.
type Cell struct {
	Value   uint64        `json:"value,omitempty"` // No two writes have the same.
	Version uint64        `json:"version,omitempty"`
	Expires time.Duration `json:"expires,omitempty"`
}

func (c Cell) String() string {
	switch {
	case c.Value == 0:
		return "absent"
	case c.Expires != 0:
		return fmt.Sprintf("%d (version %d, until %v)", c.Value, c.Version, c.Expires)
	}
	return fmt.Sprintf("%d (version %d)", c.Value, c.Version)
}

// An Op is one call on one key. Reads that fail are not recorded.
type Op struct {
	Client int           `json:"client"`
	Via    string        `json:"via"` // The node that was asked.
	Kind   Kind          `json:"kind"`
	Call   time.Duration `json:"call"`
	Return time.Duration `json:"return"`
	// Cell is what was read or put. A put's Version is zero if it was not told.
	Cell
	// A conditional write needs the key to be at IfVersion, where zero is absent.
	Conditional bool    `json:"conditional,omitempty"`
	IfVersion   uint64  `json:"if_version,omitempty"`
	Outcome     Outcome `json:"outcome,omitempty"`
	Found       bool    `json:"found,omitempty"` // A delete removed a cell.
}

func (op *Op) isWrite() bool { return op.Kind == Put || op.Kind == Delete }

func (op *Op) mayHaveWritten() bool {
	return op.isWrite() && (op.Outcome == Done || op.Outcome == Unknown)
}

func (op *Op) String() string {
	text := fmt.Sprintf("%s via %s", op.Kind, op.Via)
	if op.Conditional {
		text += fmt.Sprintf(" if at version %d", op.IfVersion)
	}
	switch {
	case op.Kind == Put:
		return fmt.Sprintf("%s of %v: %s", text, op.Cell, op.Outcome)
	case op.Kind == Delete && op.Outcome == Done && !op.Found:
		return text + ": absent"
	case op.Kind == Delete:
		return fmt.Sprintf("%s: %s", text, op.Outcome)
	}
	return fmt.Sprintf("%s: %v", text, op.Cell)
}

// A Violation is a promise that was not kept, or could not be shown to be.
type Violation struct {
	Check  string `json:"check"`
	Key    string `json:"key,omitempty"`
	Detail string `json:"detail"`
}

func (v Violation) String() string {
	if v.Key == "" {
		return v.Check + ": " + v.Detail
	}
	return v.Check + ": " + v.Key + ": " + v.Detail
}

func violation(check, key, format string, args ...any) []Violation {
	return []Violation{{check, key, fmt.Sprintf(format, args...)}}
}
