package kv

import (
	"context"

	"github.com/pogokv/pogokv/kv/internal/admin/audit"
)

// A CheckReport says what a check looked at, and what it found wrong.
type CheckReport struct {
	Cells    int `json:"cells"`  // Each counted once, however many replicas hold it.
	Trails   int `json:"trails"` // Cells that live away from their home.
	Locks    int `json:"locks"`  // Keys held by unfinished transactions and moves.
	Replicas int `json:"replicas"`
	// Problems is empty if all is well.
	Problems []string `json:"problems"`
}

// Check verifies a running cluster: the pages, checksums and counts of every replica,
// that replicas agree, that each cell lives in one nest to which its home leads, that
// no lock is old, and that the floor is met as far as there are members. It pauses
// writes as [DB.Backup] does. A damaged replica that it finds is rebuilt from another.
//
// Findings are Problems, and so is whatever could not be checked. An error means
// that there is no report.
func (db *DB) Check(ctx context.Context) (CheckReport, error) {
	return ask[CheckReport](ctx, db.service.Administer, verbCheck, "")
}

// CheckDir is [DB.Check] for the directory of a stopped member, which it does not
// change. It verifies the log too. It cannot compare replicas or tell the age of a
// lock, and follows trails only if the member is alone in its cluster.
func CheckDir(ctx context.Context, dir string) (CheckReport, error) {
	report, err := audit.Dir(ctx, dir)
	return CheckReport(report), err
}
