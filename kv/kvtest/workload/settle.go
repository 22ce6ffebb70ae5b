package workload

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/pogokv/pogokv/kv"
)

// Settle examines a healed cluster after StopWriting: each workload's check must
// pass, and then the database's own. A failure is a *BrokenPromise.
func (l *Load) Settle(ctx context.Context) error {
	l.journal.Tell("reading everything back")
	Sleep(ctx, longestLife+l.journal.skew())
	if err := l.runChecks(ctx); err != nil {
		return err
	}
	if err := AwaitGrown(ctx, l.options.Endpoints()[0].DB); err != nil {
		return err
	}
	l.journal.Tell("checking the replicas")
	return AwaitCleanCheck(ctx, l.options.Endpoints()[0].DB)
}

// runChecks runs the feed's check, which needs a database that stands still, and then
// the others side by side, as their clients ran.
func (l *Load) runChecks(ctx context.Context) error {
	if check := l.checks[feedWorkload]; check != nil {
		if err := Eventually(ctx, feedWorkload, check); err != nil {
			return err
		}
	}
	names := slices.Sorted(maps.Keys(l.checks))
	errs := make([]error, len(names))
	var checks sync.WaitGroup
	for i, name := range names {
		if name != feedWorkload {
			checks.Go(func() { errs[i] = Eventually(ctx, name, l.checks[name]) })
		}
	}
	checks.Wait()
	return cmp.Or(errs...)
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
