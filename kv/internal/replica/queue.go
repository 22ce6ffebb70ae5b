package replica

import (
	"sync"
	"sync/atomic"
)

// A mailbox is what other goroutines have left for one replica.
type mailbox struct {
	messages []message
	rounds   []uint64
	tasks    []*task
	applied  *applyResult // Of the job that the applier has finished.
	damage   error        // Met by a reader of the table.

	scheduled bool // The group is in the work queue.
	closed    bool // The replica has ended, and takes no tasks.
}

// A workQueue lists the groups that the driver must step. Its mutex also guards their
// mailboxes, and is only ever held for a moment.
type workQueue struct {
	wake      chan struct{} // Tells the driver to make a pass.
	proposals atomic.Uint64 // Counts the calls of Group.Wake.

	mu           sync.Mutex
	groups       []*Group
	messageBytes int // Waiting in all mailboxes.
	// logBusy says that a batch is being written. Its end wakes the driver, so work that
	// needs the next batch does not have to.
	logBusy bool
}

func (q *workQueue) addLocked(g *Group) {
	if !g.mailbox.scheduled {
		g.mailbox.scheduled = true
		q.groups = append(q.groups, g)
	}
}

// post changes a group's mailbox, and has the driver step the group.
func (q *workQueue) post(g *Group, change func(*mailbox)) {
	q.mu.Lock()
	change(&g.mailbox)
	q.addLocked(g)
	q.mu.Unlock()
	signal(q.wake)
}

// schedule has the driver step g.
func (q *workQueue) schedule(g *Group) { q.post(g, func(*mailbox) {}) }

// scheduleForNextBatch has the driver step g no later than when the log is free.
func (q *workQueue) scheduleForNextBatch(g *Group) {
	q.mu.Lock()
	q.addLocked(g)
	busy := q.logBusy
	q.mu.Unlock()
	if !busy {
		signal(q.wake)
	}
}

func (q *workQueue) setLogBusy(busy bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.logBusy = busy
}

// take adds more to the queue, empties it into spare, and moves each group's mailbox to
// its replica.
func (q *workQueue) take(more, spare []*Group) []*Group {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, g := range more {
		q.addLocked(g)
	}
	groups := q.groups
	q.groups, q.messageBytes = spare, 0
	for _, g := range groups {
		empty := mailbox{messages: g.replica.mail.messages[:0], closed: g.mailbox.closed}
		g.replica.mail, g.mailbox = g.mailbox, empty
	}
	return groups
}

// close makes g's mailbox refuse tasks, and returns those that were in it.
func (q *workQueue) close(g *Group) (tasks []*task) {
	q.mu.Lock()
	defer q.mu.Unlock()
	tasks, g.mailbox.tasks, g.mailbox.closed = g.mailbox.tasks, nil, true
	return tasks
}

// signal fills a channel of capacity 1, if it is empty.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
