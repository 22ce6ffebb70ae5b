package redis

import (
	"context"
	"strings"
	"time"
)

// renewAfter is how many commands, or keys of a scan, renew a budget.
const renewAfter = 100

const errBudgetSpent replyError = "UNAVAILABLE the command was not run, because its pipeline has run out of time"

// A budget is the time that a pipeline with a write may take.
//
// A client that waits too long for a pipeline's replies may send the whole
// pipeline again, which would apply its writes twice. So all commands of such a
// pipeline share one deadline, counted from their arrival. A command that has
// not started by then is refused.
//
// A bulk load is one long pipeline too, from a client that does not time out as
// long as replies keep coming. So steady progress renews the budget.
type budget struct {
	limit time.Duration
	// fixed says that nothing renews the budget, because the client is known to
	// have one timeout for a whole pipeline, and to send it again after that.
	fixed bool

	start    time.Time
	progress int  // Commands and scanned keys since start.
	hasWrite bool // The pipeline has a write, so the deadline applies.
	searched bool // The commands that wait in the input have been searched for a write.
}

// resendsAfterTimeout reports whether a client library, named by CLIENT SETINFO,
// sends a pipeline again by default when its replies are late.
func resendsAfterTimeout(library string) bool { return strings.HasPrefix(library, "go-redis") }

func (b *budget) deadline() time.Time { return b.start.Add(b.limit) }

func (b *budget) spent(now time.Time) bool { return !now.Before(b.deadline()) }

// received notes more input from the client.
func (b *budget) received(a arrival) {
	if a.at.After(b.start) {
		b.start, b.progress = a.at, 0
	}
	b.hasWrite = b.hasWrite && a.pipelined
	b.searched = false
}

// advance notes progress of n commands or scanned keys.
func (b *budget) advance(n int) {
	if b.progress += n; b.progress < renewAfter || b.fixed {
		return
	}
	if now := time.Now(); !b.spent(now) {
		b.start = now
	}
	b.progress = 0
}

// exclude gives back time that was spent waiting for the client to read, or on a long write.
func (b *budget) exclude(waited time.Duration) {
	if !b.fixed {
		b.start = b.start.Add(waited)
	}
}

// callDB runs call, which uses the DB, within the pipeline's budget. In a
// pipeline that only reads, the DB's own timeout applies instead.
func (c *conn) callDB(call func(context.Context) error) error {
	b := &c.budget
	if !b.hasWrite && !b.searched {
		b.hasWrite, b.searched = c.writeIsPending(), true
	}
	if !b.hasWrite {
		return call(c.dbCtx)
	}
	if b.spent(time.Now()) {
		return errBudgetSpent
	}
	ctx, cancel := context.WithDeadline(c.dbCtx, b.deadline())
	defer cancel()
	return call(ctx)
}

// callDBAtLength is callDB for a write that takes time in proportion to the data. Unless the
// budget is fixed, the write may take as long as it needs, and costs the pipeline nothing if it succeeds.
func (c *conn) callDBAtLength(call func(context.Context) error) error {
	began := time.Now()
	if c.budget.fixed || c.budget.spent(began) {
		return c.callDB(call)
	}
	err := call(c.dbCtx)
	if err == nil {
		c.budget.exclude(time.Since(began))
	}
	return err
}

// writeIsPending reports whether a write is among the commands that have been
// read from the socket but not yet dispatched.
func (c *conn) writeIsPending() bool {
	for args := range c.in.Pending() {
		if cmd := c.lookup(args[0]); cmd != nil && cmd.is(writes) {
			return true
		}
	}
	return false
}
