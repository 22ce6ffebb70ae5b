package workload

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pogokv/pogokv/kv"
)

// Settle examines a healed cluster after StopWriting: each workload's check must
// pass, and then the database's own. A failure is a *BrokenPromise.
func (l *Load) Settle(ctx context.Context) error {
	l.journal.Tell("reading everything back")
	Sleep(ctx, longestLife+l.journal.skew())
	for _, name := range slices.Sorted(maps.Keys(l.checks)) {
		if err := Eventually(ctx, name, l.checks[name]); err != nil {
			return err
		}
	}
	if err := AwaitGrown(ctx, l.options.Endpoints()[0].DB); err != nil {
		return err
	}
	l.journal.Tell("checking the replicas")
	return AwaitCleanCheck(ctx, l.options.Endpoints()[0].DB)
}

// AwaitCleanCheck runs the database's own check until it finds nothing. Locks and
// tombstones take a moment to clear.
func AwaitCleanCheck(ctx context.Context, db *kv.DB) error {
	return Eventually(ctx, "kv check", func(ctx context.Context) error {
		report, err := db.Check(ctx)
		if err == nil && (len(report.Problems) > 0 || report.Locks > 0) {
			return fmt.Errorf("%d locks: %s", report.Locks, strings.Join(report.Problems, " "))
		}
		return err
	})
}

// atEveryEndpoint returns a check that runs try at each endpoint in turn.
func (l *Load) atEveryEndpoint(try func(*client, context.Context) error) func(context.Context) error {
	c := l.newClient()
	return func(ctx context.Context) error {
		for _, c.endpoint = range l.options.Endpoints() {
			if err := try(c, ctx); err != nil {
				return fmt.Errorf("via %s: %w", c.endpoint.Name, err)
			}
		}
		return nil
	}
}
