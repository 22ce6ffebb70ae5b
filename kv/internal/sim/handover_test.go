package sim

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

// aim sets the trap's only step, and returns the one that it was still waiting for.
func (t *trap) aim(step string) (missed string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	missed, t.only = t.only, step
	return missed
}

// The load has moves, transactions, expiry, scans and watches, and all that it sees is judged.
func TestAHandoverSurvivesACrashAtEveryStep(t *testing.T) {
	shape := shape{Seed: 1, Nodes: 3, Nests: 3, Lease: 400 * time.Millisecond, MaxDelay: 3 * time.Millisecond, SmallBuffers: true, MaxCells: 100, Registers: 12}
	run(t, shape, t.TempDir(), func(s *schedule, ctx context.Context) error {
		l := &lane{schedule: s, Dice: workload.NewDice(shape.Seed, firstLaneStream)}
		for _, step := range []string{"handover/prepared", "handover/decided", "handover/ended"} {
			for _, all := range []bool{false, true} {
				if err := l.crashInHandover(ctx, step, all); err != nil {
					return workload.Blame(step, err)
				}
			}
		}
		return nil
	})
}

// crashInHandover hands the largest interval to the next nest, and cuts the power of the node
// that reaches step, or of all.
func (l *lane) crashInHandover(ctx context.Context, step string, all bool) error {
	if err := l.members.awaitWhole(ctx); err != nil {
		return err
	}
	control := l.runningControls()[0]
	homes, open := control.Homes()
	var h ident.Handover
	for _, i := range homes.Index() {
		if i.Size() > h.Hashes.Size() {
			h = ident.Handover{Hashes: i.Interval, From: i.Nest, To: open[(int(i.Nest)+1)%len(open)]}
		}
	}
	h.Hashes.Start += h.Hashes.Size() / 4
	l.trap.aim(step)
	crashed := make(chan error, 1)
	go func() { crashed <- l.crashAtPoint(all) }()
	time.Sleep(time.Millisecond)
	asking, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = control.HandOver(asking, h) // The crash may take the answer. The trap tells if it was refused.
	if err := <-crashed; err != nil {
		return err
	}
	if l.trap.aim("") != "" {
		return fmt.Errorf("no node reached the step in %+v", h)
	}
	if err := l.members.awaitWhole(ctx); err != nil {
		return err
	}
	return l.awaitHandovers(ctx)
}
