package sim

import (
	"context"
	"syscall"
	"time"

	"github.com/pogokv/pogokv/kv/internal/sim/memnet"
)

func init() {
	register(machineFaults, "slow disk", (*lane).slowDisks)
	register(machineFaults, "hung disk", func(l *lane, _ context.Context) error { return l.hangDisk(false) })
	register(machineFaults, "freeze", func(l *lane, _ context.Context) error { return l.hangDisk(true) })
	register(machineFaults, "failing disk", (*lane).failDisk)
}

// slowDisks slows some logs down. Half of the time the power then goes, while much
// has been sent and not yet synced.
func (l *lane) slowDisks(context.Context) error {
	return l.withMembers(1+l.IntN(l.shape.Nodes), func(victims []*member) error {
		lasts, delay := l.lasting(), l.someDelay()
		l.journal.Tell("slowing each sync of %v to %v for %v", l.names(victims), delay, lasts)
		for _, m := range victims {
			disk := l.Disk(m.index)
			disk.Slow(func(int) time.Duration { return delay })
			defer disk.Slow(l.UsualSyncTime)
		}
		if time.Sleep(lasts); l.IntN(2) == 0 {
			return l.crash(victims)
		}
		return nil
	})
}

// hangDisk holds up a member's syncs. A frozen member also neither sends nor
// receives, though its timers run on.
func (l *lane) hangDisk(frozen bool) error {
	return l.withMembers(1, func(victims []*member) error {
		lasts := l.lasting()
		l.journal.Tell("hanging the disk of %v for %v (and its network: %v)", l.names(victims), lasts, frozen)
		defer l.Disk(victims[0].index).Hang()()
		defer l.Network.Impair(memnet.Across(l.names(victims)...), memnet.Condition{Cut: frozen})()
		time.Sleep(lasts)
		return nil
	})
}

// failDisk makes a member's syncs fail, which stops it, and then restarts it.
func (l *lane) failDisk(context.Context) error {
	return l.withMembers(1, func(victims []*member) error {
		l.journal.Tell("failing the disk of %v", l.names(victims))
		l.Disk(victims[0].index).Fail(syscall.EIO)
		time.Sleep(l.lasting())
		l.members.crash(victims...)
		l.members.start(victims[0])
		return nil
	})
}
