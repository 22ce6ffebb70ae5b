package nest

import (
	"math"
	"slices"
)

// lanes holds the proposals that wait for the log. Small ones may pass large ones, but
// never one that has a key in common with them, and large ones pass none.
type lanes struct {
	small, large []*proposal
	largeKeys    map[string]int // How many proposals in large have each key.
	arrivals     uint64
}

func (q *lanes) len() int { return len(q.small) + len(q.large) }

func (q *lanes) push(p *proposal) {
	q.arrivals++
	p.arrival = q.arrivals
	follows := len(q.large) > 0 && slices.ContainsFunc(p.keys, func(key string) bool { return q.largeKeys[key] > 0 })
	if !p.isLarge() && !follows {
		q.small = append(q.small, p)
		return
	}
	if q.largeKeys == nil {
		q.largeKeys = map[string]int{}
	}
	q.large = append(q.large, p)
	for _, key := range p.keys {
		q.largeKeys[key]++
	}
}

// largeIsOldest reports whether a large proposal has waited longest.
func (q *lanes) largeIsOldest() bool { return len(q.large) > 0 && q.large[0].arrival < q.oldestSmall() }

func (q *lanes) oldestSmall() uint64 {
	if len(q.small) == 0 {
		return math.MaxUint64
	}
	return q.small[0].arrival
}

// takeSmall removes the first small proposals, as many as make an entry.
func (q *lanes) takeSmall() []*proposal { return takeEntry(&q.small, math.MaxUint64) }

// takeLarge is takeSmall for the large ones.
func (q *lanes) takeLarge() []*proposal {
	entry := takeEntry(&q.large, q.oldestSmall())
	for _, p := range entry {
		q.forgetLarge(p)
	}
	return entry
}

func takeEntry(lane *[]*proposal, arrivedBefore uint64) []*proposal {
	n, size := 0, 0
	for _, p := range *lane {
		if size += len(p.data); n > 0 && size > maxEntry || p.arrival >= arrivedBefore {
			break
		}
		n++
	}
	entry := slices.Clone((*lane)[:n])
	*lane = slices.Delete(*lane, 0, n)
	return entry
}

func (q *lanes) forgetLarge(p *proposal) {
	for _, key := range p.keys {
		if q.largeKeys[key]--; q.largeKeys[key] == 0 {
			delete(q.largeKeys, key)
		}
	}
}

// remove takes out and returns the proposals that match.
func (q *lanes) remove(matches func(*proposal) bool) (removed []*proposal) {
	take := func(p *proposal) bool {
		match := matches(p)
		if match {
			removed = append(removed, p)
		}
		return match
	}
	q.large = slices.DeleteFunc(q.large, take)
	for _, p := range removed {
		q.forgetLarge(p)
	}
	q.small = slices.DeleteFunc(q.small, take)
	return removed
}
