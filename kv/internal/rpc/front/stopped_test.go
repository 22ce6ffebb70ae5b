package front

import (
	"context"
	"slices"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// A stoppingService answers any write with the same results.
type stoppingService struct {
	Node
	results []cell.Result
}

func (s stoppingService) Write(context.Context, []cell.Op) []cell.Result {
	return slices.Clone(s.results)
}

func TestWritesGoToAnotherNodeOnlyIfTheStoppedOneAppliedNone(t *testing.T) {
	late := cell.Result{Status: cell.Again, Err: fault.ErrClosed}
	inDoubt := cell.Result{Status: cell.Unknown, Err: fault.Unknown(fault.ErrClosed)}
	for i, first := range []cell.Result{late, inDoubt, {Status: cell.OK}} {
		s := &Server{service: stoppingService{results: []cell.Result{first, late}}}
		if p := s.serve(t.Context(), &request{verb: verbWrite}); (p.standing == closing) != (i == 0) {
			t.Errorf("after %+v: %+v", first, p)
		}
	}
}
