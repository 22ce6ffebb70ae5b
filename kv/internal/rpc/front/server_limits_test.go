package front

import (
	"context"
	"errors"
	"io"
	"sync"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/wire"
)

// An endlessNode signals each wait for a lock and each admin request, and never ends one.
type endlessNode struct {
	scripted
	began chan struct{}
}

func (n endlessNode) wait(ctx context.Context) error {
	n.began <- struct{}{}
	<-ctx.Done()
	return ctx.Err()
}

func (n endlessNode) AwaitLock(ctx context.Context, _ string, _ cell.Turn) (ident.Nest, error) {
	return 0, n.wait(ctx)
}

func (n endlessNode) Administer(ctx context.Context, _ AdminRequest, _ io.Writer) error {
	return n.wait(ctx)
}

func (endlessNode) RenewLock(context.Context, string, uint64) error { return nil }

// crowd makes n calls at an endlessNode, and returns a client once all have begun there.
func crowd(t *testing.T, limit budget.Limit, n int, call func(*Client)) *Client {
	node := endlessNode{began: make(chan struct{}, n+1)}
	addr := listen(t, NewServer(node, budget.NewPools(limit), nil))
	var callers sync.WaitGroup
	t.Cleanup(callers.Wait)
	var c *Client
	for i := range n + 1 {
		if i%200 == 0 || i == n { // A connection has room for 256 streams.
			var err error
			if c, err = Dial(t.Context(), t.Context(), []string{addr}, false, wire.Options{}); err != nil {
				t.Fatal(err)
			}
			t.Cleanup(c.Close)
		}
		if caller := c; i < n {
			callers.Go(func() { call(caller) })
		}
	}
	for range n {
		<-node.began
	}
	return c
}

func TestWaitersForALockLeaveWorkersForItsRenewal(t *testing.T) {
	await := func(ctx context.Context, c *Client) (response, error) {
		var p response
		conn, err := c.acquire(ctx)
		if err != nil {
			return p, err
		}
		defer conn.release()
		q := request{verb: verbAwaitLock, ops: []cell.Op{{Action: cell.Check, Key: "k"}}, turn: cell.NewTurn(time.Now())}
		_, err = c.sendOnce(ctx, conn, nil, &q, &p)
		return p, err
	}
	c := crowd(t, 0, maxWaiting, func(c *Client) { _, _ = await(t.Context(), c) })
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	if p, err := await(ctx, c); p.admission != overloaded {
		t.Errorf("one more waiter got %v", err)
	}
	if err := c.RenewLock(ctx, "k", 1); err != nil {
		t.Error(err)
	}
}

func TestStreamsPastTheMemoryLimitAreRefused(t *testing.T) {
	c := atStreamLimit(t)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	if err := c.Administer(ctx, AdminRequest{}, io.Discard); !errors.Is(err, fault.ErrUnavailable) || ctx.Err() != nil {
		t.Errorf("one more stream got %v", err)
	}
}
