// Package cut opens views of all nests that together are one state of the
// cluster, and has each member do some work on its own.
//
// One node leads. It gives every member one long order, which the member answers
// with a line of JSON after each step, and cues the next step when all have
// answered:
//
//	quiet    keepers refuse prepares, and wait until no lock is left
//	freeze   keepers refuse writes, and open views; the answer has their indexes
//	trap     followers arrange to open views at those indexes
//	resume   keepers confirm that they have kept their nests throughout
//	work     no cue: the answer is the result, and any further bytes are the caller's
//
// When the order ends, for whatever reason, the member resumes and lets go of its
// views. If the leader hangs, the pause lapses by itself.
//
// It may import cluster, fault, front, ident, nest, node, replica and store.
package cut

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/rights"
	"github.com/pogokv/pogokv/kv/internal/cluster"
	"github.com/pogokv/pogokv/kv/internal/node"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
)

const (
	// firstFreeze bounds the pause of writes. It doubles each time that it proves
	// too short, as on a slow network, up to lastFreeze.
	firstFreeze, lastFreeze = 400 * time.Millisecond, 3200 * time.Millisecond
	// quietTime, and a lease, bound the wait for locks.
	quietTime = 2 * time.Second
)

// An Operator takes orders.
type Operator func(context.Context, front.AdminRequest, io.Writer) error

// Member returns the operator that is the member id, as n reaches it.
func Member(n *node.Node, id ident.Node) Operator {
	return func(ctx context.Context, order front.AdminRequest, out io.Writer) error {
		order.Rights, order.Repeatable = rights.Local, true
		if id == n.Cluster.Self() {
			return n.Operate(ctx, order, out)
		}
		conn := n.Cluster.Conn(id)
		if conn == nil {
			return fault.Unavailable(errors.New("it is down"))
		}
		return front.Operate(ctx, conn, order, out)
	}
}

// A Request says what cut to take.
type Request struct {
	// Verb names the order that reaches Desk.Attend, with the work to do.
	Verb string
	// Whole lists the members whose work is on all their replicas, and not only
	// on those that they keep.
	Whole []ident.Node
	// No try begins after Patience, once MinTries have been made.
	Patience time.Duration
	MinTries int
}

// A Cut is the members' work on one state of the cluster. Close it.
type Cut struct {
	Parts []*Part
	Taken time.Time
	View  cluster.View // By which the parts were assigned; empty after Glance.

	node   *node.Node
	cancel context.CancelCauseFunc
	orders sync.WaitGroup
}

// A Part is one member's work.
type Part struct {
	Member cluster.MemberView
	Result json.RawMessage
	// Rest reads what the work wrote after its result, or gives its error.
	Rest *bufio.Reader

	plan plan
}

// Take takes a cut, trying again if a keeper changes or a pause runs out.
func (d *Desk) Take(ctx context.Context, n *node.Node, r Request) (*Cut, error) {
	freeze, start := firstFreeze, time.Now()
	for tries := 1; ; tries++ {
		began := time.Now()
		c, frozen, err := d.try(ctx, n, r, freeze)
		// Users get about as long as we have held them up.
		rest := min(time.Since(began), quietTime) + rand.N(200*time.Millisecond)
		if !errors.Is(err, fault.ErrUnavailable) || ctx.Err() != nil || tries >= r.MinTries && time.Since(start)+rest > r.Patience {
			return c, err
		}
		if frozen {
			freeze = min(2*freeze, lastFreeze)
		}
		select {
		case <-time.After(rest):
		case <-ctx.Done():
			return nil, fmt.Errorf("%w (%w)", err, ctx.Err())
		}
	}
}

func (d *Desk) try(ctx context.Context, n *node.Node, r Request, freeze time.Duration) (c *Cut, frozen bool, err error) {
	release, err := d.lead(ctx)
	if err != nil {
		return nil, false, err
	}
	c = &Cut{node: n, View: n.Cluster.View()}
	base := plan{Openings: c.View.Table.Openings, Freeze: freeze, Pause: quietTime + n.Cluster.Settings().Lease + freeze}
	if err := c.assign(r.Whole, base); err != nil {
		release()
		return nil, false, err
	}
	frozen, err = c.pause(c.open(ctx, r.Verb), base.Pause)
	release()
	if err == nil {
		err = c.collect()
	}
	if err != nil {
		c.Close()
		return nil, frozen, err
	}
	return c, false, nil
}

// Glance has one member work on all its replicas as they are, with no pause.
func Glance(ctx context.Context, n *node.Node, verb string, m cluster.MemberView) (*Cut, error) {
	c := &Cut{node: n, Parts: []*Part{{Member: m, plan: plan{Whole: true, Pause: quietTime}}}}
	_, err := c.pause(c.open(ctx, verb), quietTime)
	if err == nil {
		err = c.collect()
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// assign makes a part for each member that has something to do.
func (c *Cut) assign(whole []ident.Node, base plan) error {
	view := c.View
	keeps := map[ident.Node][]ident.Nest{}
	for _, nest := range view.Nests {
		if keeper, _ := view.Member(nest.Keeper); !keeper.Up {
			return fault.Unavailable(fmt.Errorf("nest %d has no keeper that can be reached; are most of its members up?", nest.Nest))
		}
		keeps[nest.Keeper] = append(keeps[nest.Keeper], nest.Nest)
	}
	for _, m := range view.Members {
		p := &Part{Member: m, plan: base}
		p.plan.Keeps, p.plan.Whole = keeps[m.ID], m.Up && slices.Contains(whole, m.ID)
		if len(p.plan.Keeps) > 0 || p.plan.Whole {
			c.Parts = append(c.Parts, p)
		}
	}
	return nil
}

// open gives the orders, which last as long as the context that it returns.
func (c *Cut) open(ctx context.Context, verb string) context.Context {
	ctx, c.cancel = context.WithCancelCause(ctx)
	for _, p := range c.Parts {
		p.plan.ID = ident.Random()
		in, out := io.Pipe()
		p.Rest = bufio.NewReader(in)
		context.AfterFunc(ctx, func() { _ = out.CloseWithError(fault.Unavailable(context.Cause(ctx))) })
		c.orders.Go(func() {
			err := Member(c.node, p.Member.ID)(ctx, front.AdminRequest{Verb: verb, Args: encode(p.plan)}, out)
			if err != nil {
				err = fmt.Errorf("%s: %w", p.Member.Name, err)
			}
			_ = out.CloseWithError(err) // It always returns nil.
		})
	}
	return ctx
}

// pause leads the members through the steps, and reports whether writes were paused.
func (c *Cut) pause(ctx context.Context, limit time.Duration) (frozen bool, err error) {
	timer := time.AfterFunc(limit+time.Second, func() { c.cancel(errors.New("a member took too long to pause")) })
	defer timer.Stop()
	if err := c.collect(); err != nil {
		return false, err
	}
	if err := c.step(ctx, nil); err != nil {
		return true, err
	}
	c.Taken = time.Now()
	frozenAt := marks{}
	for _, p := range c.Parts {
		var own marks
		if err := json.Unmarshal(p.Result, &own); err != nil {
			return true, err
		}
		maps.Copy(frozenAt, own)
	}
	if slices.ContainsFunc(c.Parts, func(p *Part) bool { return p.plan.Whole }) {
		err = c.step(ctx, func(p *Part) marks {
			follows := marks{}
			for _, nest := range c.View.Nests {
				if p.plan.Whole && nest.Keeper != p.Member.ID && slices.Contains(nest.Voters, p.Member.ID) {
					follows[nest.Nest] = frozenAt[nest.Nest]
				}
			}
			return follows
		})
	}
	if err == nil {
		err = c.step(ctx, nil)
	}
	return err != nil, err
}

// step cues every member and collects the answers. With traps, it is that step.
func (c *Cut) step(ctx context.Context, traps func(*Part) marks) error {
	return c.each(func(p *Part) error {
		q := cue{ID: p.plan.ID}
		if traps != nil {
			q.Traps = traps(p)
		}
		if err := Member(c.node, p.Member.ID)(ctx, front.AdminRequest{Verb: VerbCue, Args: encode(q)}, io.Discard); err != nil {
			return fault.Unavailable(fmt.Errorf("%s: %w", p.Member.Name, err))
		}
		return p.read()
	})
}

func (c *Cut) collect() error { return c.each((*Part).read) }

func (p *Part) read() (err error) {
	if p.Result, err = p.Rest.ReadBytes('\n'); err == io.EOF { //nolint:errorlint // One that only wraps it is a lost connection.
		err = fmt.Errorf("%s ended its answer early", p.Member.Name)
	}
	return err
}

// each calls fn for all parts at once. The first error ends the cut.
func (c *Cut) each(fn func(*Part) error) error { return all(c.Parts, fn, c.cancel) }

// all calls fn for all items at once, and hands the first error to failed as soon
// as it is known.
func all[T any](items []T, fn func(T) error, failed func(error)) (first error) {
	var once sync.Once
	var calls sync.WaitGroup
	for _, item := range items {
		calls.Go(func() {
			if err := fn(item); err != nil {
				once.Do(func() { first = err; failed(err) })
			}
		})
	}
	calls.Wait()
	return first
}

// Close ends the members' orders.
func (c *Cut) Close() {
	c.cancel(context.Canceled)
	c.orders.Wait()
}

func encode[T plan | cue](v T) []byte {
	b, _ := json.Marshal(v) // Neither has anything that JSON lacks.
	return b
}
