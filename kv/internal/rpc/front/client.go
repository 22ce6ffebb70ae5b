package front

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/once"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
	"github.com/pogokv/pogokv/wire"
)

// A Client is the Service of a thin client.
type Client struct {
	connector
	// cluster is the id of the cluster that Dial met. Every later handshake names
	// it, so a node of any other cluster refuses the connection.
	cluster   uint64
	direct    directConns
	numbering once.Numbering
	openings  atomic.Uint64 // The count of opened nests, as nodes have reported it. It may lag.
	buffers   msg.Buffers
	sending   *budget.Pool // Bounds the bytes of large writes that are sent and not yet answered.
}

// Dial connects to the first of addrs that answers. Calls end with life. Of
// options it sets Hello and Handler itself. A direct client also connects to the
// others, to call keepers directly.
func Dial(ctx, life context.Context, addrs []string, direct bool, options wire.Options) (*Client, error) {
	c := &Client{sending: budget.NewPool(budget.Default.Sending())}
	options.Hello = func() wire.Hello { return wire.Hello{Role: wire.RoleWriter, Cluster: c.cluster} }
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	c.init(life, addrs, options)
	conn, err := c.acquire(ctx)
	if errors.Is(err, fault.ErrDenied) {
		return nil, err
	}
	if err != nil {
		return nil, fault.Unavailable(err)
	}
	defer conn.release()
	c.cluster = conn.Peer().Cluster
	if direct {
		c.direct.open(&c.connector)
	}
	return c, nil
}

// Close closes the client's connections, once its life has ended.
func (c *Client) Close() {
	c.direct.close()
	c.close()
}

// Prove shows the client's nodes that it holds the secrets offered to its identity; see wire.Conn.Prove.
func (c *Client) Prove() {
	c.prove()
	for _, route := range c.direct.members {
		route.prove()
	}
}

// Peek implements Service. A thin client has nothing in memory.
func (c *Client) Peek(string) *cell.Cell { return nil }

// Read implements Service.
func (c *Client) Read(ctx context.Context, keys []string, quorum bool) ([]cell.Cell, error) {
	p, err := c.call(ctx, &request{verb: verbRead, keys: keys, quorum: quorum})
	return p.cells, err
}

// Write implements Service.
func (c *Client) Write(ctx context.Context, ops []cell.Op) []cell.Result {
	results := c.writeCall(ctx, ops)
	if HasStale(results) {
		ResendStale(ctx, c.life, ops, results, func(ops []cell.Op) []cell.Result { return c.writeCall(ctx, ops) })
	}
	return results
}

func (c *Client) writeCall(ctx context.Context, ops []cell.Op) []cell.Result {
	p, err := c.call(ctx, &request{verb: verbWrite, ops: ops})
	if err == nil {
		return p.results
	}
	return slices.Repeat([]cell.Result{{Status: cell.Retryable, Err: err}}, len(ops))
}

// Commit implements Service.
func (c *Client) Commit(ctx context.Context, ops []cell.Op, turn cell.TurnID) ([]cell.Result, error) {
	p, err := c.call(ctx, &request{verb: verbCommit, ops: ops, turn: cell.Turn{ID: turn}})
	return p.results, err
}

// CommitRanges implements Service.
func (c *Client) CommitRanges(ctx context.Context, ops []cell.Op, ranges *cell.Ranges, turn cell.TurnID) (int, error) {
	p, err := c.call(ctx, &request{verb: verbCommit, ops: ops, ranges: ranges, turn: cell.Turn{ID: turn}})
	return p.rangeCells, err
}

// CountReadOnly implements Service. The count is lost if there is no connection.
func (c *Client) CountReadOnly() {
	if conn := c.usable(); conn != nil {
		_ = conn.Send(kindReadOnly, nil)
		conn.release()
	}
}

// Scan implements Service.
func (c *Client) Scan(ctx context.Context, q cell.Query) (cell.Page, error) {
	p, err := c.call(ctx, &request{verb: verbScan, query: q})
	return p.page, err
}

// Administer implements Service.
func (c *Client) Administer(ctx context.Context, req AdminRequest, out io.Writer) error {
	counted := &countingWriter{to: out}
	return c.withFailover(ctx, func(conn *countedConn) (bool, error) {
		err := Administer(ctx, conn.Conn, req, counted)
		_, lost := errors.AsType[lostError](err)
		return !lost || counted.written, err
	})
}

type countingWriter struct {
	to      io.Writer
	written bool
}

func (w *countingWriter) Write(p []byte) (int, error) {
	w.written = true
	return w.to.Write(p)
}
