package watch

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/base/retry"
	"github.com/pogokv/pogokv/kv/internal/route"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// A subscription has every nest report the edits in the ranges of the node's watches, since a
// cell may move to any. It works in rounds, each of which serves all who asked before it began.
// A round ends when every keeper has all the ranges, and has answered.
type subscription struct {
	router *route.Router
	// unsubscribe takes a signal to a nest that this node keeps.
	unsubscribe func(msg.Signal)
	arrived     *inbox
	wake        chan struct{}

	mu     sync.Mutex
	ranges map[cell.Range]int // How many watches have each.
	links  map[ident.Nest]*link
	lastID uint64
	next   chan struct{} // Closed at the end of the next round. Nil unless someone waits for that.
	// live says that a round has ended, so watches depend on each edit, also in a nest that opens later.
	live bool
	// openings is the highest count that a keeper has reported.
	openings uint64
}

// count adds a watch of keys, or with a negative delta takes one away.
func (s *subscription) count(keys cell.Range, delta int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.ranges[keys]
	if s.ranges[keys] += delta; before+delta == 0 {
		delete(s.ranges, keys)
	} else if before > 0 {
		return
	}
	for _, l := range s.links {
		if l.id != 0 {
			l.pending[keys] = delta > 0
		}
	}
	notify(s.wake)
}

// nextRound returns a channel that is closed once the keepers have all the present ranges, and
// every edit that they have applied so far is in arrived. The caller must have a watch counted.
func (s *subscription) nextRound() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
		notify(s.wake)
	}
	return s.next
}

// receive takes a keeper's signal, and reports whether it belongs to a present subscription.
func (s *subscription) receive(signal msg.Signal) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.links[signal.Nest]
	switch {
	case l == nil || l.id != signal.ID:
		return false
	case signal.Kind == msg.Ended:
		l.detach()
		notify(s.wake)
		return true
	case signal.Kind == msg.Gap:
		s.arrived.miss()
	}
	l.position = signal.Position
	for _, edit := range signal.Edits {
		s.arrived.add(change(edit))
	}
	return true
}

// run keeps the subscription up until the node's life ends. It calls ended at the end of each
// round, with an error if the node is cut off from the cluster, and the round then goes on.
func (s *subscription) run(ended func(error)) {
	for life := s.router.Life; life.Err() == nil; {
		changed := s.router.Cluster.Changed()
		waiters := s.beginRound()
		for err := s.round(); err != nil && life.Err() == nil; err = s.round() {
			ended(err)
		}
		if ended(nil); waiters != nil && life.Err() == nil {
			close(waiters)
		}
		select {
		case <-s.wake:
		case <-changed:
		case <-life.Done():
		}
	}
}

func (s *subscription) beginRound() (waiters chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	waiters, s.next = s.next, nil
	for _, l := range s.links {
		l.confirmed = l.confirmed && waiters == nil && len(l.pending) == 0
	}
	return waiters
}

var errNewNest = errors.New("a nest has opened that this node has yet to hear of")

// round sends updates until every keeper has confirmed, or stepTimeout has passed.
func (s *subscription) round() error {
	cluster := s.router.Cluster
	ctx, cancel := context.WithTimeout(s.router.Life, stepTimeout+cluster.Settings().Lease)
	defer cancel()
	var loop retry.Loop
	for loop.Next(ctx, s.router.Life, cluster.Changed()) {
		if s.endIfUnused() {
			return nil
		}
		requests, last, done := s.plan()
		if done {
			return nil
		}
		var cause error
		if len(requests) == 0 {
			cause = errNewNest
		}
		for i, a := range s.router.Exchange(ctx, requests, true) {
			if !s.noteAnswer(&requests[i], last[i], a) {
				cause = fmt.Errorf("nest %d has no keeper that can be reached", requests[i].Nest)
			}
		}
		if cause != nil {
			loop.BackOff(cause)
		} else {
			loop = retry.Loop{}
		}
	}
	// The deadline is not a caller's, so the error does not match context.DeadlineExceeded.
	return fault.Unavailable(errors.New("the watch is cut off from the cluster: " + loop.Err().Error()))
}

// plan returns the next update for each nest that needs one, and whether it has the last of the
// nest's pending ranges. It reports done, and no updates, if the round is over.
func (s *subscription) plan() (requests []msg.Request, last []bool, done bool) {
	cluster := s.router.Cluster
	nests := cluster.Nests()
	s.mu.Lock()
	defer s.mu.Unlock()
	done = nests.Openings >= s.openings
	for _, nest := range nests.Open {
		l := s.linkTo(nest)
		if l.id != 0 && l.keeper != cluster.Keeper(nest) {
			l.detach()
		}
		done = done && l.confirmed
	}
	if done {
		s.live = true
		return nil, nil, true // Whoever has made a range pending has also woken run.
	}
	for _, nest := range nests.Open {
		if l := s.links[nest]; l.needsUpdate() {
			u, isLast := s.updateFor(l, cluster.Keeper(nest))
			requests, last = append(requests, msg.Request{Verb: msg.Subscribe, Nest: nest, Subscription: u}), append(last, isLast)
		}
	}
	return requests, last, false
}

func (s *subscription) linkTo(nest ident.Nest) *link {
	l := s.links[nest]
	if l == nil {
		l = &link{position: msg.Present}
		if s.links[nest] = l; s.live {
			l.position = msg.BeforeOpening
		}
	}
	return l
}

// updateFor begins with an update that has no ranges, so that looking for a keeper costs little.
func (s *subscription) updateFor(l *link, keeper ident.Node) (u *msg.SubscriptionUpdate, last bool) {
	if l.id != 0 {
		return l.nextUpdate()
	}
	s.lastID++
	l.id, l.keeper, l.pending = s.lastID, keeper, map[cell.Range]bool{}
	return &msg.SubscriptionUpdate{ID: l.id, New: true}, false
}

// noteAnswer reports whether the keeper has taken the update.
func (s *subscription) noteAnswer(q *msg.Request, last bool, a route.Answer) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	l, id := s.links[q.Nest], q.Subscription.ID
	if l.id != id || a.Outcome != msg.Served {
		l.detach()
		return false
	}
	if q.Subscription.New {
		l.attach(a.Conn, func() { s.receive(msg.Signal{Kind: msg.Ended, Nest: q.Nest, ID: id}) })
		for keys := range s.ranges {
			l.pending[keys] = true
		}
	}
	l.confirmed, s.openings = l.confirmed || last, max(s.openings, a.Openings)
	return true
}

// endIfUnused ends the subscription if the node has no watches, and reports whether it has none.
func (s *subscription) endIfUnused() bool {
	s.mu.Lock()
	if len(s.ranges) > 0 {
		s.mu.Unlock()
		return false
	}
	links := s.links
	s.links, s.live = map[ident.Nest]*link{}, false
	s.mu.Unlock()
	for nest, l := range links {
		signal := msg.Signal{Kind: msg.Unsubscribe, Nest: nest, ID: l.id}
		if l.conn != nil {
			msg.Remote{Conn: l.conn, Buffers: s.router.Buffers}.Signal(signal)
		} else if l.id != 0 {
			s.unsubscribe(signal)
		}
		l.detach()
	}
	return true
}
