package nest

import (
	"context"
	"errors"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// A Pause holds one nest still for a backup. The nests' views are one consistent
// state if each of these steps has ended in all of them before the next begins
// in any:
//
//	Quiet    refuse prepares, and wait until no lock is left
//	Freeze   refuse writes, wait for those under way, and open a view
//	Resume   go on, and say whether the pause held throughout
//
// A pause lapses by itself at its deadline.
type Pause struct {
	keeper *keeper
	until  time.Duration
	frozen bool
}

var errPauseLost = fault.Unavailable(errors.New("a nest changed its keeper, or took too long, while it was paused"))

// NewPause starts refusing prepares, for at most limit. It returns nil if the
// nest is not served here, or is paused already.
func (n *Nest) NewPause(limit time.Duration) (p *Pause) {
	n.whileServing(func(k *keeper) {
		if !k.preparesPaused() {
			p = &Pause{keeper: k, until: k.env.Clock.Mono() + limit}
			k.pause = p
		}
	})
	return p
}

func (k *keeper) preparesPaused() bool { return k.pause != nil && k.env.Clock.Mono() < k.pause.until }

func (k *keeper) writesPaused() bool { return k.preparesPaused() && k.pause.frozen }

// await polls, under the lock, until ready says so or the pause is lost.
func (p *Pause) await(ctx context.Context, ready func() bool) error {
	k := p.keeper
	for {
		k.nest.mu.Lock()
		held := k.phase == serving && k.pause == p && k.preparesPaused()
		ok := held && ready()
		k.nest.unlock()
		switch {
		case ok:
			return nil
		case !held:
			return errPauseLost
		}
		select {
		case <-ctx.Done():
			return fault.Unavailable(ctx.Err())
		case <-time.After(time.Millisecond):
		}
	}
}

// Quiet waits until the nest has no lock, and none is on its way.
func (p *Pause) Quiet(ctx context.Context) error {
	k := p.keeper
	return p.await(ctx, func() bool { return k.txns.preparing == 0 && len(k.state.Prepared()) == 0 })
}

// Freeze stops writes, for at most limit, and returns a view of the nest with
// every write that it has taken on.
func (p *Pause) Freeze(ctx context.Context, limit time.Duration) (view *store.View, err error) {
	k := p.keeper
	lost := p.await(ctx, func() bool {
		if !p.frozen {
			p.frozen, p.until = true, min(p.until, k.env.Clock.Mono()+limit)
		}
		if k.pipeline.pending > 0 {
			return false
		}
		view, err = k.nest.group.Table().View()
		return true
	})
	return view, errors.Join(lost, err)
}

// Openings returns the count of openings that the nest has logged.
func (p *Pause) Openings() uint64 { return p.keeper.nest.Home().Openings }

// Resume ends the pause. It returns nil only if the pause held until now, with
// no other keeper. Call it on every path.
func (p *Pause) Resume(ctx context.Context) error {
	k := p.keeper
	err := p.await(ctx, func() bool { return k.rounds.lease.Left(k.now()) > 0 })
	k.nest.mu.Lock()
	defer k.nest.unlock()
	if k.pause == p {
		k.pause = nil
	}
	return err
}
