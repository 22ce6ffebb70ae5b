package cut

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/nest"
	"github.com/pogokv/pogokv/kv/internal/node"
	"github.com/pogokv/pogokv/kv/internal/replica"
)

// catchUpTime is how long a follower has to reach the cut.
const catchUpTime = 10 * time.Second

// A Sight is a view of one replica.
type Sight struct {
	Group *replica.Group
	View  *store.View
	// InCut says that the view shows the cut, and not just some recent state.
	InCut bool

	pause *nest.Pause
	trap  *nest.Trap
}

// Damaged has the replica rebuilt from another, and reports whether there is one.
func (s *Sight) Damaged(err error) bool {
	s.Group.Damaged(err)
	return len(s.Group.Status().Config.Voters) > 1
}

// A Share is what one member sees of a cut.
type Share struct {
	Node   *node.Node
	Sights []*Sight
	Whole  bool // The Request asked for all its replicas.
}

// Work writes one line of JSON, and then whatever it likes. It closes the views
// before it writes, since out may block for long.
type Work func(ctx context.Context, share Share, out io.Writer) error

type session struct {
	Share
	plan    plan
	cues    <-chan cue
	answers *json.Encoder
}

// Attend takes a member through its part in a cut.
func (d *Desk) Attend(ctx context.Context, n *node.Node, args []byte, out io.Writer, work Work) (err error) {
	s := &session{answers: json.NewEncoder(out)}
	if err := json.Unmarshal(args, &s.plan); err != nil {
		return fmt.Errorf("%w: %w", fault.ErrInvalid, err)
	}
	s.Node, s.Whole = n, s.plan.Whole
	if s.cues, err = d.enter(s.plan.ID); err != nil {
		return err
	}
	defer d.leave(s.plan.ID)
	defer s.close()
	if err = s.pause(ctx); err == nil {
		err = s.gather(ctx)
	}
	if err == nil {
		err = work(ctx, s.Share, out)
	}
	if errors.Is(err, fault.ErrClosed) && n.Life.Err() == nil {
		return fault.Unavailable(errors.New("a replica was moved or replaced meanwhile"))
	}
	return err
}

func (s *session) pause(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.plan.Pause)
	defer cancel()
	for _, id := range s.plan.Keeps {
		sight := &Sight{Group: s.Node.Cluster.Host().Group(id), InCut: true}
		if machine := s.Node.Nest(id); machine != nil && sight.Group != nil {
			sight.pause = machine.NewPause(s.plan.Pause)
		}
		if sight.pause == nil {
			return fault.Unavailable(fmt.Errorf("nest %d is changing its keeper, or is paused for another backup or check", id))
		}
		s.Sights = append(s.Sights, sight)
	}
	kept := s.Sights
	each := func(fn func(*Sight) error) error { return all(kept, fn, func(error) { cancel() }) }

	err := each(func(k *Sight) error {
		if err := k.pause.Quiet(ctx); err != nil {
			return fmt.Errorf("waiting for the locks in nest %d: %w", k.Group.Nest(), err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if _, err := s.next(ctx, nil); err != nil {
		return err
	}

	err = each(func(k *Sight) (err error) {
		k.View, err = k.pause.Freeze(ctx, s.plan.Freeze)
		if err == nil && k.pause.Openings() > s.plan.Openings {
			return fault.Unavailable(errors.New("cells may have gone to a nest that has just opened"))
		}
		return err
	})
	if err != nil {
		return err
	}
	own := marks{}
	for _, k := range kept {
		own[k.Group.Nest()] = k.View.Mark().Index
	}
	q, err := s.next(ctx, own)

	if err == nil && q.Traps != nil {
		s.setTraps(q.Traps)
		_, err = s.next(ctx, nil)
	}
	if err == nil {
		err = each(func(k *Sight) error { return k.pause.Resume(ctx) })
	}
	if err != nil {
		return err
	}
	return s.answers.Encode(nil)
}

// next answers one step, and waits for the cue of another.
func (s *session) next(ctx context.Context, answer marks) (cue, error) {
	if err := s.answers.Encode(answer); err != nil {
		return cue{}, err
	}
	select {
	case q := <-s.cues:
		return q, nil
	case <-ctx.Done():
		return cue{}, errLapsed
	}
}

func (s *session) setTraps(at marks) {
	for id, index := range at {
		g, machine := s.Node.Cluster.Host().Group(id), s.Node.Nest(id)
		if g != nil && machine != nil && !g.Status().Damaged {
			s.Sights = append(s.Sights, &Sight{Group: g, trap: machine.SetTrap(index)})
		}
	}
}

// gather opens the views of the replicas that this member does not keep.
func (s *session) gather(ctx context.Context) (err error) {
	if !s.Whole {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTime)
	defer cancel()
	seen := map[ident.Nest]bool{}
	for _, sight := range s.Sights {
		if trap := sight.trap; trap != nil {
			sight.trap = nil
			if sight.View, err = trap.Take(ctx); err != nil && !errors.Is(err, fault.ErrClosed) {
				return err
			}
			sight.InCut = sight.View != nil
		}
		seen[sight.Group.Nest()] = sight.InCut
	}
	s.Sights = slices.DeleteFunc(s.Sights, func(sight *Sight) bool { return !sight.InCut })
	for _, g := range s.Node.Cluster.Host().Groups() {
		if seen[g.Nest()] {
			continue
		}
		view, err := g.Table().View()
		if err == nil {
			s.Sights = append(s.Sights, &Sight{Group: g, View: view})
		} else if !errors.Is(err, fault.ErrClosed) {
			return err
		}
	}
	return nil
}

func (s *session) close() {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	for _, sight := range s.Sights {
		if sight.pause != nil {
			_ = sight.pause.Resume(ended) // Only to let go.
		}
		if sight.trap != nil {
			sight.View, _ = sight.trap.Take(ended)
		}
		if sight.View != nil {
			sight.View.Close()
		}
	}
}
