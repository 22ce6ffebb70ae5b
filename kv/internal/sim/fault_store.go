package sim

import (
	"context"
	"time"
)

func init() {
	register(machineFaults, "stalled reads", func(l *lane, _ context.Context) error { return l.stallStore("reads", l.StallReads) })
	register(machineFaults, "stalled flushes", func(l *lane, _ context.Context) error { return l.stallStore("flushes", l.StallFlushes) })
}

// stallStore holds up one member's use of bbolt.
func (l *lane) stallStore(what string, stall func(node int) (release func())) error {
	return l.withMembers(1, func(victims []*member) error {
		lasts := l.lasting()
		l.journal.Tell("stalling the %s of %v for %v", what, l.names(victims), lasts)
		defer stall(victims[0].index)()
		time.Sleep(lasts)
		return nil
	})
}
