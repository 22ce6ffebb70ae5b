package cut

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// VerbCue names the order that reaches Desk.Cue.
const VerbCue = "cut-cue"

// maxSessions bounds the cuts that a member takes part in at once, each of which
// may hold a spool for as long as its reader takes.
const maxSessions = 8

// A plan is one member's part in a cut.
type plan struct {
	ID            uint64
	Keeps         []ident.Nest
	Whole         bool
	Openings      uint64        // The count of the leader's list of nests.
	Pause, Freeze time.Duration // How long prepares, and writes, may be refused.
}

// marks has the index of an entry for some nests.
type marks map[ident.Nest]uint64

// A cue starts the next step. It has Traps, though maybe none, in that step only.
type cue struct {
	ID    uint64
	Traps marks
}

// A Desk is one node's part in cuts. The zero value is ready.
type Desk struct {
	mu       sync.Mutex
	sessions map[uint64]chan cue
	leading  chan struct{} // Closed when the pause that this node leads is over.
}

// lead waits until this node leads no other pause, which ours would only upset.
func (d *Desk) lead(ctx context.Context) (release func(), err error) {
	ours := make(chan struct{})
	for {
		d.mu.Lock()
		other := d.leading
		if other == nil {
			d.leading = ours
		}
		d.mu.Unlock()
		if other == nil {
			return func() {
				d.mu.Lock()
				defer d.mu.Unlock()
				d.leading = nil
				close(ours)
			}, nil
		}
		select {
		case <-other:
		case <-ctx.Done():
			return nil, fault.Unavailable(ctx.Err())
		}
	}
}

func (d *Desk) enter(id uint64) (<-chan cue, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.sessions) >= maxSessions {
		return nil, fault.Unavailable(fmt.Errorf("%d backups and checks are under way already", maxSessions))
	}
	if d.sessions == nil {
		d.sessions = map[uint64]chan cue{}
	}
	d.sessions[id] = make(chan cue, 1)
	return d.sessions[id], nil
}

func (d *Desk) leave(id uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.sessions, id)
}

var errLapsed = fault.Unavailable(errors.New("the pause has lapsed"))

// Cue lets a member that is in Attend take its next step.
func (d *Desk) Cue(args []byte) error {
	var q cue
	if err := json.Unmarshal(args, &q); err != nil {
		return fmt.Errorf("%w: %w", fault.ErrInvalid, err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	select {
	case d.sessions[q.ID] <- q:
		return nil
	default:
		return errLapsed
	}
}
