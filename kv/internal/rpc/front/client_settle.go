package front

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// settleTimeout is how long one node may try to settle a call. That node may be cut off
// from the rest, so the next is asked then.
const settleTimeout = 3 * time.Second

// sendChange is send for a request that may change data. It numbers the call, and if the
// node leaves the outcome in doubt, has it settled.
func (c *Client) sendChange(ctx context.Context, conn *countedConn, report *keeperReport, q *request, p *response) (final bool, err error) {
	c.numbering.Begin(&q.ticket, time.Now().UnixNano())
	defer c.numbering.End(&q.ticket)
	q.ticket.Openings = c.openings.Load()
	final, err = c.sendOnce(ctx, conn, report, q, p)
	inDoubt := errors.Is(err, fault.ErrUnknownOutcome)
	switch {
	case inDoubt && q.verb == verbCommit:
		return true, c.settleCommit(ctx, q, p, err)
	case inDoubt:
		p.results = slices.Repeat([]cell.Result{{Status: cell.InDoubt, Err: err}}, len(q.ops))
	case err != nil || !slices.ContainsFunc(p.results, isUnknown):
		return final, err
	}
	settled, err := c.settle(ctx, q, len(q.ops))
	for i := range p.results {
		switch res := &p.results[i]; {
		case !isUnknown(*res):
		case err != nil:
			res.Err = stillInDoubt(res.Err, err)
		default:
			*res = settled[i]
		}
	}
	return true, nil
}

// stillInDoubt adds to the error of a write in doubt why it could not be settled.
func stillInDoubt(doubt, cause error) error {
	return fault.Partial(fmt.Errorf("%w; and since then: %w", doubt, cause))
}

func isUnknown(res cell.Result) bool { return res.Status == cell.InDoubt }

// settleCommit returns the error of a commit that was left in doubt, with the error doubt.
func (c *Client) settleCommit(ctx context.Context, q *request, p *response, doubt error) error {
	switch results, err := c.settle(ctx, q, 1); {
	case err != nil:
		return stillInDoubt(doubt, err)
	case results[0].Status == cell.OK:
		p.results, p.rangeCells = make([]cell.Result, len(q.ops)), int(results[0].Number)
		return nil
	case results[0].Status == cell.StaleCall:
		return fault.ErrConflict // The transaction runs again.
	default:
		return results[0].Err
	}
}

// settle asks one node after another what came of the call of q; see Node.Settle.
func (c *Client) settle(ctx context.Context, q *request, places int) ([]cell.Result, error) {
	ask, p := request{verb: verbSettle, places: places}, response{}
	ask.ticket.Call = q.ticket.Call
	err := c.withFailover(ctx, func(conn *countedConn) (bool, error) {
		final, err := c.sendOnce(ctx, conn, nil, &ask, &p)
		return final && !errors.Is(err, fault.ErrUnavailable), err
	})
	return p.results, err
}
