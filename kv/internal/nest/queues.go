package nest

import (
	"slices"
	"time"
)

// A queuePosition is where one request stands in the queue of each of its keys.
type queuePosition struct {
	keys []string // Without duplicates.
	// since is when its caller began to try, by the keeper's monotonic clock.
	since time.Duration
	// start is called once, when the place is first in all its queues. It then stays first.
	start   func()
	started bool
}

// queues orders the requests for contended keys, oldest first. All queues have their places
// in the same order, so two places never wait for each other.
type queues struct {
	byKey map[string][]*queuePosition // No queue is empty.

	toCheck  []*queuePosition // Places that may have become first.
	starting bool             // A call of start is under way.
}

func newQueues() queues { return queues{byKey: map[string][]*queuePosition{}} }

func (q *queues) has(key string) bool { return len(q.byKey[key]) > 0 }

// isFirst reports whether nobody is ahead of p in the queue for key. p may be nil.
func (q *queues) isFirst(p *queuePosition, key string) bool {
	return !q.has(key) || q.byKey[key][0] == p
}

// longest returns the length of the longest queue among those of keys.
func (q *queues) longest(keys []string) (n int) {
	for _, key := range keys {
		n = max(n, len(q.byKey[key]))
	}
	return n
}

// join adds p, and starts it if nobody is ahead.
func (q *queues) join(p *queuePosition) {
	for _, key := range p.keys {
		queue := q.byKey[key]
		i := len(queue)
		for i > 0 && !queue[i-1].started && queue[i-1].since > p.since {
			i--
		}
		q.byKey[key] = slices.Insert(queue, i, p)
	}
	q.toCheck = append(q.toCheck, p)
	q.startFirsts()
}

// leave removes p, and starts the places that have waited only for p.
func (q *queues) leave(p *queuePosition) {
	p.started = true // So that it never is.
	for _, key := range p.keys {
		queue := slices.DeleteFunc(q.byKey[key], func(other *queuePosition) bool { return other == p })
		if q.byKey[key] = queue; len(queue) == 0 {
			delete(q.byKey, key)
		} else {
			q.toCheck = append(q.toCheck, queue[0])
		}
	}
	q.startFirsts()
}

// startFirsts is a loop, and not a recursion, since a place may leave as soon as it starts.
func (q *queues) startFirsts() {
	if q.starting {
		return
	}
	q.starting = true
	for i := 0; i < len(q.toCheck); i++ {
		p := q.toCheck[i]
		if !p.started && !slices.ContainsFunc(p.keys, func(key string) bool { return !q.isFirst(p, key) }) {
			p.started = true
			p.start()
		}
	}
	q.toCheck, q.starting = nil, false
}
