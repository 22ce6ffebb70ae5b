package front

import (
	"cmp"
	"context"
	"io"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/once"
	"github.com/pogokv/pogokv/kv/internal/base/rights"
)

// Guard returns node as the holder of a token may use it. Every port serves a token through one.
// A call that names a key out of reach is refused whole. A call that lists a range leaves
// such keys out.
func Guard(node Node, pass *rights.Pass) Node { return guard{node, pass} }

// A guard does not embed its node, so that a new method of Node needs a rule here to compile.
type guard struct {
	node Node
	pass *rights.Pass
}

func (g guard) need(level rights.Level) error { return cmp.Or(g.pass.Err(), g.pass.Need(level)) }

func (g guard) needOps(ops []cell.Op) error { return cmp.Or(g.pass.Err(), g.pass.NeedOps(ops)) }

func (g guard) Peek(key string) *cell.Cell {
	if g.pass.Err() != nil || !g.pass.Sees(key) {
		return nil
	}
	return g.node.Peek(key)
}

func (g guard) Read(ctx context.Context, keys []string, quorum bool) ([]cell.Cell, error) {
	for _, key := range keys {
		if err := cmp.Or(g.pass.Err(), g.pass.NeedKey(rights.Read, key)); err != nil {
			return nil, err
		}
	}
	return g.node.Read(ctx, keys, quorum)
}

func refusedOps(n int, err error) []cell.Result {
	return slices.Repeat([]cell.Result{{Status: cell.Retryable, Err: err}}, n)
}

func (g guard) Write(ctx context.Context, ops []cell.Op) []cell.Result {
	if err := g.needOps(ops); err != nil {
		return refusedOps(len(ops), err)
	}
	return g.node.Write(ctx, ops)
}

func (g guard) WriteCall(ctx context.Context, call once.Call, ops []cell.Op) []cell.Result {
	if err := g.needOps(ops); err != nil {
		return refusedOps(len(ops), err)
	}
	return g.node.WriteCall(ctx, call, ops)
}

func (g guard) StartWrite(call once.Call, ops []cell.Op, results []cell.Result, timeout time.Duration, notify func(PendingWrite)) {
	if err := g.needOps(ops); err != nil {
		copy(results, refusedOps(len(ops), err))
		notify(refusedWrite{})
		return
	}
	g.node.StartWrite(call, ops, results, timeout, notify)
}

type refusedWrite struct{}

func (refusedWrite) Done() bool             { return true }
func (refusedWrite) InDoubt() bool          { return false }
func (refusedWrite) Finish(context.Context) {}

func (g guard) Commit(ctx context.Context, ops []cell.Op, turn cell.TurnID) ([]cell.Result, error) {
	if err := g.needOps(ops); err != nil {
		return nil, err
	}
	return g.node.Commit(ctx, ops, turn)
}

func (g guard) CommitCall(ctx context.Context, call once.Call, ops []cell.Op, turn cell.TurnID) ([]cell.Result, error) {
	if err := g.needOps(ops); err != nil {
		return nil, err
	}
	return g.node.CommitCall(ctx, call, ops, turn)
}

// Reserve needs the right to write, since it holds up writers.
func (g guard) Reserve(ctx context.Context, turn cell.Turn, ops []cell.Op) ([]cell.Result, error) {
	if err := cmp.Or(g.need(rights.Write), g.needOps(ops)); err != nil {
		return nil, err
	}
	return g.node.Reserve(ctx, turn, ops)
}

func (g guard) AwaitLock(ctx context.Context, key string, turn cell.Turn) (ident.Nest, error) {
	if err := cmp.Or(g.pass.Err(), g.pass.NeedKey(rights.Write, key)); err != nil {
		return 0, err
	}
	return g.node.AwaitLock(ctx, key, turn)
}

func (g guard) RenewLock(ctx context.Context, key string, token uint64) error {
	if err := cmp.Or(g.pass.Err(), g.pass.NeedKey(rights.Write, key)); err != nil {
		return err
	}
	return g.node.RenewLock(ctx, key, token)
}

// Release needs no check: only the caller that waited for a turn knows its random id.
func (g guard) Release(id cell.TurnID, nests []ident.Nest) { g.node.Release(id, nests) }

// Settle needs no check of keys: only the client that made a call knows its random id.
func (g guard) Settle(ctx context.Context, call once.Call, places int) ([]cell.Result, error) {
	if err := g.need(rights.Write); err != nil {
		return nil, err
	}
	return g.node.Settle(ctx, call, places)
}

// Scan takes one snapshot of all the parts of the range that are in reach. Only its reader knows a
// snapshot's random id, so renewing or ending one needs no check of keys.
func (g guard) Scan(ctx context.Context, q cell.Query) (cell.Page, error) {
	if q.Step == cell.ScanPin {
		if err := g.pass.NeedRange(rights.Read, q.Range); err != nil {
			return cell.Page{}, err
		}
	}
	parts := g.pass.Clip(q.Range)
	switch err := g.need(rights.Read); {
	case err != nil:
		return cell.Page{}, err
	case q.Step == cell.ScanRenew || q.Step == cell.ScanEnd:
	case len(parts) == 0:
		return cell.Page{}, nil
	case q.Step == cell.ScanLive:
		return g.livePage(ctx, q, parts)
	default:
		reach := cell.Join(parts)
		q.Range, q.Holes = reach.Range, append(reach.Holes, q.Holes...)
	}
	if len(q.Holes) > cell.MaxHoles {
		return cell.Page{}, errNotAllowed
	}
	return g.node.Scan(ctx, q)
}

// livePage reads from the first of the parts that the scan meets, and leads on to the next.
func (g guard) livePage(ctx context.Context, q cell.Query, parts []cell.Range) (cell.Page, error) {
	last := len(parts) - 1
	if q.Range = parts[0]; q.Reverse {
		q.Range = parts[last]
	}
	page, err := g.node.Scan(ctx, q)
	if err == nil && page.Next == "" && last > 0 {
		if page.Next = parts[1].Start; q.Reverse {
			page.Next = parts[last-1].End
		}
	}
	return page, err
}

func (g guard) Watch(ctx context.Context, keys cell.Range, yield func(cell.Event) bool) error {
	if err := g.need(rights.Read); err != nil {
		return err
	}
	return g.pass.While(ctx, func(ctx context.Context) error {
		return watchAll(ctx, g.node, g.pass.Clip(keys), yield)
	})
}

// Administer leaves the decision to the node, which knows what each verb needs.
func (g guard) Administer(ctx context.Context, req AdminRequest, out io.Writer) error {
	req.Rights = g.pass.Rights
	return g.pass.While(ctx, func(ctx context.Context) error { return g.node.Administer(ctx, req, out) })
}

// These tell nothing of any key.

func (g guard) CountReadOnly()                                   { g.node.CountReadOnly() }
func (g guard) Openings() uint64                                 { return g.node.Openings() }
func (g guard) Numbering() *once.Numbering                       { return g.node.Numbering() }
func (g guard) Seen() uint64                                     { return g.node.Seen() }
func (g guard) SeenIsInRange(seen uint64) bool                   { return g.node.SeenIsInRange(seen) }
func (g guard) CheckSeen(ctx context.Context, seen uint64) error { return g.node.CheckSeen(ctx, seen) }
func (g guard) CutOff() bool                                     { return g.node.CutOff() }
func (g guard) Keeps() ident.Share                               { return g.node.Keeps() }
