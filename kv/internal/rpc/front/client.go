package front

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/retry"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
	"github.com/pogokv/pogokv/wire"
)

// A Client is the Service of a thin client.
type Client struct {
	links
	// cluster is the id of the cluster that Dial met. Every later handshake names
	// it, so a node of any other cluster refuses the connection.
	cluster   uint64
	shortcuts shortcuts
	buffers   msg.Buffers
	exchanges sync.Pool // Of *exchange.
}

// Dial connects to the first of addrs that answers. Calls end with life. Of
// options it sets Hello and Handler itself. A direct client also connects to the
// others, for shortcuts.
func Dial(ctx, life context.Context, addrs []string, direct bool, options wire.Options) (*Client, error) {
	c := new(Client)
	options.Hello = func() wire.Hello { return wire.Hello{Role: wire.RoleWriter, Cluster: c.cluster} }
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.Crowd = new(wire.Crowd)
	c.init(life, addrs, options)
	l, err := c.acquire(ctx)
	if errors.Is(err, fault.ErrDenied) {
		return nil, err
	}
	if err != nil {
		return nil, fault.Unavailable(err)
	}
	defer l.release()
	c.cluster = l.conn.Peer().Cluster
	if direct {
		c.shortcuts.open(&c.links)
	}
	return c, nil
}

// Close closes the client's connections, once its life has ended.
func (c *Client) Close() {
	c.shortcuts.close()
	c.close()
}

// Peek implements Service. A thin client has nothing in memory.
func (c *Client) Peek(string) *cell.Cell { return nil }

// Read implements Service.
func (c *Client) Read(ctx context.Context, keys []string, quorum bool) ([]cell.Cell, error) {
	p, err := c.call(ctx, request{verb: verbRead, keys: keys, quorum: quorum})
	return p.cells, err
}

// ReadOne implements Service.
func (c *Client) ReadOne(ctx context.Context, key string, quorum bool) (cell.Cell, error) {
	x := c.newExchange()
	defer c.recycle(x)
	x.request = request{verb: verbRead, keys: append(x.key[:0], key), quorum: quorum}
	if err := c.carryOut(ctx, x); err != nil {
		return cell.Cell{}, err
	}
	return x.response.cells[0], nil
}

// Write implements Service.
func (c *Client) Write(ctx context.Context, ops []cell.Op) []cell.Result {
	p, err := c.call(ctx, request{verb: verbWrite, ops: ops})
	if err == nil {
		return p.results
	}
	return slices.Repeat([]cell.Result{failure(err)}, len(ops))
}

func failure(err error) cell.Result {
	if errors.Is(err, fault.ErrUnknownOutcome) {
		return cell.Result{Status: cell.Unknown, Err: err}
	}
	return cell.Result{Status: cell.Again, Err: err}
}

// WriteOne implements Service.
func (c *Client) WriteOne(ctx context.Context, op cell.Op) cell.Result {
	x := c.newExchange()
	defer c.recycle(x)
	x.request = request{verb: verbWrite, ops: append(x.op[:0], op)}
	if err := c.carryOut(ctx, x); err != nil {
		return failure(err)
	}
	return x.response.results[0]
}

// Commit implements Service.
func (c *Client) Commit(ctx context.Context, ops []cell.Op) ([]cell.Result, error) {
	p, err := c.call(ctx, request{verb: verbCommit, ops: ops})
	return p.results, err
}

// Scan implements Service.
func (c *Client) Scan(ctx context.Context, q cell.Query) (cell.Page, error) {
	p, err := c.call(ctx, request{verb: verbScan, query: q})
	return p.page, err
}

var errStopped = errors.New("the consumer has stopped")

// lostTime is how long a watch looks for another node before it gives up.
const lostTime = 10 * time.Second

// Watch implements Service. When its node dies or is cut off, it moves to the
// next, and reports a reset.
func (c *Client) Watch(ctx context.Context, keys cell.Range, yield func(cell.Event) bool) error {
	var backoff retry.Backoff
	told := false // The consumer has had an event.
	for heard := time.Now(); ; {
		l, err := c.acquire(ctx)
		if err == nil {
			first := true
			err = watchOnce(ctx, l.conn, keys, func(e cell.Event) bool {
				reset := first && told
				first, told = false, true
				return (!reset || yield(cell.Event{Kind: cell.EventReset})) && yield(e)
			})
			if !first {
				heard, backoff = time.Now(), retry.Backoff{}
			}
			_, lost := errors.AsType[lostError](err)
			cutOff := errors.Is(err, fault.ErrUnavailable)
			if cutOff {
				l.retire()
			}
			l.release()
			if errors.Is(err, errStopped) {
				return nil
			}
			if !lost && (!cutOff || len(c.addrs) == 1) && retry.Ended(ctx, c.life) == nil {
				return err
			}
		}
		if ended := retry.Ended(ctx, c.life); ended != nil {
			return ended
		}
		if isFinal(err) {
			return err
		}
		if time.Since(heard) > lostTime || backoff.Wait(ctx, c.life, nil) != nil {
			return cmp.Or(retry.Ended(ctx, c.life), fault.Unavailable(err))
		}
	}
}

func watchOnce(ctx context.Context, conn *wire.Conn, keys cell.Range, yield func(cell.Event) bool) error {
	return converse(ctx, conn, kindWatch, func(w *codec.Writer) {
		w.Text(keys.Start)
		w.Text(keys.End)
	}, func(frame *codec.Reader) error {
		e := cell.Event{Kind: cell.EventKind(frame.Byte())}
		if e.Read(frame); frame.Done() != nil || e.Kind < cell.EventPut || e.Kind > cell.EventReset {
			return codec.ErrMalformed
		}
		if !yield(e) {
			return errStopped
		}
		return nil
	})
}

// Operate implements Service.
func (c *Client) Operate(ctx context.Context, order Order, out io.Writer) error {
	counted := &countingWriter{to: out}
	return c.persist(ctx, func(l *link) (bool, error) {
		err := Operate(ctx, l.conn, order, counted)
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
