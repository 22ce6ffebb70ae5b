package cluster

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
)

// livenessTimeout bounds the check of a member that a new node would replace.
const livenessTimeout = time.Second

// replacedBy returns the members whose place the new node m takes: those with
// its name or address that show no sign of life. A live one makes the join fail.
func (r *registrar) replacedBy(ctx context.Context, m registry.Member) (gone []ident.Node, err error) {
	roster := r.members.roster()
	if roster.Has(m.ID) {
		return nil, nil
	}
	for _, old := range roster.Conflicts(m) {
		old.Addr = r.members.addrOf(old)
		sameName := old.Name == m.Name
		if !sameName && old.Addr != m.Addr {
			continue // The member has moved, and the roster has yet to say so.
		}
		answers, connected := r.checkLiveness(ctx, old)
		switch {
		case answers && sameName:
			return nil, registry.NameTaken(old)
		case answers:
			return nil, fmt.Errorf("%w: the address %s belongs to %s; advertise another", fault.ErrInvalid, m.Addr, old.Name)
		case connected || ctx.Err() != nil:
			// The member may be dead, with connections that have yet to time out.
			return nil, fmt.Errorf("%w: the member %s has this node's name or address, and is still connected", fault.ErrUnavailable, old.Name)
		}
		gone = append(gone, old.ID)
	}
	return gone, nil
}

// checkLiveness reports whether m answers a dial, and whether any member has a
// connection to it.
func (r *registrar) checkLiveness(ctx context.Context, m registry.Member) (answers, connected bool) {
	if m.ID == r.self {
		return true, true
	}
	ctx, cancel := context.WithTimeout(ctx, livenessTimeout)
	defer cancel()
	var calls sync.WaitGroup
	var reachedByOther atomic.Bool
	for _, other := range r.members.roster().Members {
		if conn := r.conn(other.ID); conn != nil && other.ID != m.ID {
			calls.Go(func() {
				if reaches, _ := call[bool](ctx, conn, kindReaches, encode(m.ID)); reaches {
					reachedByOther.Store(true)
				}
			})
		}
	}
	id, err := r.ping(ctx, m.Addr)
	calls.Wait()
	return err == nil && id == m.ID, reachedByOther.Load() || r.conn(m.ID) != nil
}
