package floor

import (
	"context"
	"sync"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// transferPasses bounds the tries of a closing node. A later pass picks up a
// nest that it won, or failed to hand over, during an earlier one.
const transferPasses = 3

// TransferAll, after Stop, hands over every nest that this node keeps, all at
// once. A nest with no other voter is surrendered, and one whose other voters
// are all down or closing is left as it is.
func (e *Enforcer) TransferAll(ctx context.Context) {
	for range transferPasses {
		e.await(ctx, func(to ident.Node) bool { return to != 0 })
		if ctx.Err() != nil || !e.handOverAll(ctx) {
			break
		}
	}
	var surrenders sync.WaitGroup
	defer surrenders.Wait()
	_, own := e.view()
	for _, k := range own {
		if c := k.status.Config; len(c.Voters) == 1 && !c.Joint() && k.status.Nest != ident.Registry {
			// If this fails, the next start waits out a lease.
			surrenders.Go(func() { _ = k.group.HandOver(ctx, 0) })
		}
	}
}

// handOverAll reports whether there was anything to hand over.
func (e *Enforcer) handOverAll(ctx context.Context) (tried bool) {
	var handovers sync.WaitGroup
	defer handovers.Wait()
	e.mu.Lock()
	defer e.mu.Unlock()
	v, own := e.view()
	keeps := v.keeperCounts()
	for _, k := range own {
		if next := successor(k.status, v, keeps); next != 0 {
			keeps[next]++
			e.start(ctx, &handovers, k.group, action{handTo: next})
			tried = true
		}
	}
	return tried
}

// AwaitHandovers returns when nothing is being handed to n. If the view already
// shows n as closing, nothing more will be.
func (e *Enforcer) AwaitHandovers(ctx context.Context, n ident.Node) {
	e.await(ctx, func(to ident.Node) bool { return to == n })
}

func (e *Enforcer) await(ctx context.Context, matches func(handTo ident.Node) bool) {
	var jobs []*job
	e.mu.Lock()
	for _, j := range e.jobs {
		if matches(j.handTo) {
			jobs = append(jobs, j)
		}
	}
	e.mu.Unlock()
	for _, j := range jobs {
		select {
		case <-j.done:
		case <-ctx.Done():
		}
	}
}
