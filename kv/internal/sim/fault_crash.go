package sim

import (
	"context"
	"math"
	"time"

	"github.com/pogokv/pogokv/kv/internal/sim/memnet"
)

func init() {
	register(machineFaults, "crash", func(l *lane, _ context.Context) error { return l.withMembers(1+l.IntN(4)/3, l.crash) })
	register(machineFaults, "blackout", func(l *lane, _ context.Context) error { return l.withMembers(math.MaxInt, l.crash) })
	register(machineFaults, "restart", (*lane).restart)
}

// crash cuts the victims' power, and starts them again later.
func (l *lane) crash(victims []*member) error {
	down := l.lasting()
	if len(victims) > 2 {
		down /= 8 // Nothing happens while all are down.
	}
	return l.crashFor(victims, down)
}

// crashFor is crash for a given time. Half of the time the victims' peers are told nothing, as
// when a machine dies and not just a process.
func (l *lane) crashFor(victims []*member, down time.Duration) error {
	silent := l.IntN(2) == 0
	l.journal.Tell("cutting the power of %v for %v (silently: %v)", l.names(victims), down, silent)
	mend := l.Network.Impair(memnet.Across(l.names(victims)...), memnet.Condition{Cut: silent})
	l.members.crash(victims...)
	time.Sleep(down)
	mend()
	for _, m := range victims {
		l.members.start(m)
	}
	return nil
}

// restart stops a member cleanly, so that it hands its nests over.
func (l *lane) restart(context.Context) error {
	return l.withMembers(1, func(victims []*member) error {
		m, down := victims[0], l.lasting()/2
		l.journal.Tell("stopping %v for %v", l.names(victims), down)
		m.endRun()
		err := l.Stop(m.index)
		time.Sleep(down)
		l.members.start(m)
		return err
	})
}
