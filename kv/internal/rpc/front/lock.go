package front

import (
	"context"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// A Locker is the part of a Service that users' locks need, beside writes of their keys.
type Locker interface {
	// AwaitLock returns when key is absent and it is the caller's turn to write it, and names the
	// nest in which to release that turn; fault.ErrConflict means ask again. With the zero Turn
	// it does not wait, and returns fault.ErrConditionFailed instead.
	AwaitLock(ctx context.Context, key string, turn cell.Turn) (ident.Nest, error)
	// RenewLock restarts the keeper's timer of a lock, or returns fault.ErrConditionFailed.
	RenewLock(ctx context.Context, key string, token uint64) error
}

// AwaitLock implements Service.
func (c *Client) AwaitLock(ctx context.Context, key string, turn cell.Turn) (ident.Nest, error) {
	results, err := c.wait(ctx, verbAwaitLock, turn, []cell.Op{{Action: cell.Check, Key: key}})
	if err != nil {
		return 0, err
	}
	return results[0].Nest, nil
}

// RenewLock implements Service.
func (c *Client) RenewLock(ctx context.Context, key string, token uint64) error {
	op := cell.Op{Action: cell.Check, Key: key, If: cell.IfVersion, Cell: cell.Cell{Version: token}}
	_, err := c.call(ctx, &request{verb: verbRenewLock, ops: []cell.Op{op}})
	return err
}

// serveLock serves a request of verbAwaitLock or verbRenewLock.
func serveLock(ctx context.Context, node Locker, q *request) (results []cell.Result, err error) {
	results = make([]cell.Result, 1)
	if q.verb == verbRenewLock {
		return results, node.RenewLock(ctx, q.ops[0].Key, q.ops[0].Version)
	}
	results[0].Nest, err = node.AwaitLock(ctx, q.ops[0].Key, q.turn)
	return results, err
}
