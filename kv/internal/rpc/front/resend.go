package front

import (
	"context"
	"errors"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/retry"
)

var errStale = errors.New("the write was not applied before its node failed or its nest closed the call")

// HasStale reports whether some op must be sent again in a new call.
func HasStale(results []cell.Result) bool {
	return slices.ContainsFunc(results, func(res cell.Result) bool { return res.Status == cell.StaleCall })
}

// ResendStale has the ops whose result is cell.StaleCall written again, until none is left.
// Each use of write must make a new call.
func ResendStale(ctx, life context.Context, ops []cell.Op, results []cell.Result, write func([]cell.Op) []cell.Result) {
	for loop := (retry.Loop{}); HasStale(results); {
		var again []cell.Op
		var places []int
		for i := range results {
			if results[i].Status == cell.StaleCall {
				again, places = append(again, ops[i]), append(places, i)
			}
		}
		if loop.Note(errStale); !loop.Next(ctx, life, nil) {
			for _, i := range places {
				results[i] = cell.Result{Status: cell.Retryable, Err: loop.Err()}
			}
			return
		}
		for j, res := range write(again) {
			results[places[j]] = res
		}
	}
}
