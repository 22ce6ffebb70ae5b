package sim

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

func init() { register(homeFaults, "hand over", (*lane).handOver) }

// batchRows makes a handover of a schedule's few keys take many batches.
const batchRows = 6

// homeControls has the control of each member's latest start.
type homeControls struct{ byMember sync.Map }

func (c *homeControls) set(member int, control hooks.HomeControl) { c.byMember.Store(member, control) }

// runningControls returns the controls of the members that are running.
func (s *schedule) runningControls() (controls []hooks.HomeControl) {
	for _, i := range s.members.staying() {
		if control, ok := s.homes.byMember.Load(i); ok && s.DB(i) != nil {
			controls = append(controls, control.(hooks.HomeControl))
		}
	}
	return controls
}

// handOver asks for all or half of some interval to go to any other nest. That may be refused,
// as when the member has old news or is cut off.
func (l *lane) handOver(ctx context.Context) error {
	controls := l.runningControls()
	if len(controls) == 0 {
		return nil
	}
	control := workload.Pick(l.Dice, controls)
	homes, open := control.Homes()
	from := workload.Pick(l.Dice, homes.Index())
	h := ident.Handover{Hashes: from.Interval, From: from.Nest, To: workload.Pick(l.Dice, open)}
	if l.IntN(2) == 0 {
		h.Hashes.Start += h.Hashes.Size() / 2
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if control.HandOver(ctx, h) == nil {
		l.journal.Tell("handing %v from nest %d to nest %d", h.Hashes, h.From, h.To)
	}
	return nil
}

// awaitHandovers requires the healed cluster to end its handovers, while the load goes on.
func (s *schedule) awaitHandovers(ctx context.Context) error {
	return workload.Eventually(ctx, "handovers", func(context.Context) error {
		for _, control := range s.runningControls() {
			if left := control.Handovers(); len(left) > 0 {
				return fmt.Errorf("these have not ended: %+v", left)
			}
		}
		return nil
	})
}
