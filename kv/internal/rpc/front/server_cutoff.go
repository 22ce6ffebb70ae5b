package front

import (
	"context"
	"errors"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// cutOffCheck is how often a call that waits asks whether its node is cut off. So in an
// outage of the whole cluster, a client changes its node no more often than this.
const cutOffCheck = time.Second

var errCutOff = errors.New("the node is cut off from the cluster: no keeper can be reached; are most of its members up?")

// untilCutOff returns a context that ends with errCutOff if the node is cut off while the
// caller still has time to try another.
func untilCutOff(ctx context.Context, node Node) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var check func()
	check = func() {
		switch deadline, ok := ctx.Deadline(); {
		case ctx.Err() != nil, ok && time.Until(deadline) < cutOffCheck:
		case node.CutOff():
			cancel(errCutOff)
		default:
			time.AfterFunc(cutOffCheck, check)
		}
	}
	first := time.AfterFunc(cutOffCheck, check)
	return ctx, func() {
		first.Stop()
		cancel(nil)
	}
}

// sendElsewhere changes the response to a call that untilCutOff has ended, so that the client
// sends again what was certainly not applied. The client settles what is in doubt, as always.
func (p *response) sendElsewhere() {
	undone := func(err error) bool {
		return errors.Is(err, fault.ErrUnavailable) && !errors.Is(err, fault.ErrUnknownOutcome)
	}
	if undone(p.err) {
		*p = response{admission: cutOff}
	}
	for i := range p.results {
		if undone(p.results[i].Err) {
			p.results[i] = cell.Result{Status: cell.StaleCall}
		}
	}
}
