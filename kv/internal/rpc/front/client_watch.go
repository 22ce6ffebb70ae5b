package front

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/retry"
)

var errStopped = errors.New("the consumer has stopped")

// watchFailoverTime is how long a watch looks for another node before it gives up.
const watchFailoverTime = 10 * time.Second

// Watch implements Service. When its node dies or is cut off, it moves to the
// next, and reports a reset.
func (c *Client) Watch(ctx context.Context, keys cell.Range, yield func(cell.Event) bool) error {
	var loop retry.Loop
	delivered := false // The consumer has had an event, from any node.
	for lastHeard := time.Now(); loop.Next(ctx, c.life, nil); {
		heard := false // This node has sent an event.
		again, err := c.watchOneNode(ctx, keys, func(e cell.Event) bool {
			reset := delivered && !heard
			delivered, heard = true, true
			return (!reset || yield(cell.Event{Kind: cell.EventReset})) && yield(e)
		})
		if heard {
			lastHeard, loop = time.Now(), retry.Loop{}
		}
		switch ended := retry.Ended(ctx, c.life); {
		case errors.Is(err, errStopped):
			return nil
		case ended != nil || !again:
			return cmp.Or(ended, err)
		case time.Since(lastHeard) > watchFailoverTime:
			return fault.Unavailable(err)
		}
		loop.BackOff(err)
	}
	return cmp.Or(retry.Ended(ctx, c.life), loop.Err())
}

// watchOneNode watches through the client's present node until that fails, and reports
// whether to try again.
func (c *Client) watchOneNode(ctx context.Context, keys cell.Range, yield func(cell.Event) bool) (again bool, err error) {
	conn, err := c.acquire(ctx)
	if err != nil {
		return !isFinal(err), err
	}
	defer conn.release()
	err = conn.watchStream().watch(ctx, keys, c.numbering.Saw, yield)
	c.leaveIfCutOff(conn, err)
	_, lost := errors.AsType[lostError](err)
	return lost || errors.Is(err, fault.ErrUnavailable) && len(c.addrs) > 1, err
}
