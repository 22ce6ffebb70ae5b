package feed

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// readAhead is how much of one nest's events may wait for the other nests before it is asked for no more.
const readAhead = 1 << 20

// A merger puts the nests' events into the order of their versions. It does no I/O.
type merger struct {
	done    uint64 // All events up to this version have been taken.
	highest uint64 // Of all events so far.
	sources map[ident.Nest]*source
}

// A source is what one nest has sent.
type source struct {
	through uint64
	events  []change.Event // Those that have not been taken.
	bytes   int
}

func newMerger(after uint64) *merger {
	return &merger{done: after, sources: map[ident.Nest]*source{}}
}

// include adds the nests that are new. They have no event at or below done: a nest gets its cells
// in commits that are above the counters of the nests that first report it.
func (m *merger) include(nests []ident.Nest) {
	for _, nest := range nests {
		if m.sources[nest] == nil {
			m.sources[nest] = &source{through: m.done}
		}
	}
}

// query returns where a nest's next page begins, and reports whether there is room for that page.
func (m *merger) query(nest ident.Nest) (q change.Query, room bool) {
	s := m.sources[nest]
	q.After = s.through
	for i := len(s.events) - 1; i >= 0 && s.events[i].Version > s.through; i-- {
		q.Skip++
	}
	return q, s.bytes < readAhead || s.through == m.done
}

// add takes in the answer to a nest's query.
func (m *merger) add(nest ident.Nest, page *change.Page) {
	s := m.sources[nest]
	s.through, s.events = page.Through, append(s.events, page.Events...)
	for i := range page.Events {
		s.bytes, m.highest = s.bytes+page.Events[i].Size(), max(m.highest, page.Events[i].Version)
	}
}

// take returns the events up to the version that every nest has resolved, with a list for each version.
func (m *merger) take() (commits [][]change.Event) {
	m.done = math.MaxUint64
	for _, s := range m.sources {
		m.done = min(m.done, s.through)
	}
	var events []change.Event
	for _, s := range m.sources {
		n := 0
		for ; n < len(s.events) && s.events[n].Version <= m.done; n++ {
			s.bytes -= s.events[n].Size()
		}
		events = append(events, s.events[:n]...)
		s.events = slices.Delete(s.events, 0, n)
	}
	slices.SortFunc(events, compareEvents)
	// Every nest has recorded a DeleteRange. No other event comes twice.
	events = slices.CompactFunc(events, func(a, b change.Event) bool { return a.Kind == change.DeleteRange && compareEvents(a, b) == 0 })
	for len(events) > 0 {
		n := 1
		for n < len(events) && events[n].Version == events[0].Version {
			n++
		}
		commits, events = append(commits, events[:n]), events[n:]
	}
	return commits
}

// compareEvents orders a version's events by key, with deleted ranges first.
func compareEvents(a, b change.Event) int {
	if a.Version != b.Version {
		return cmp.Compare(a.Version, b.Version)
	}
	if aRange, bRange := a.Kind == change.DeleteRange, b.Kind == change.DeleteRange; aRange != bRange {
		return cmp.Compare(b.Kind, a.Kind)
	}
	return cmp.Or(strings.Compare(a.Key, b.Key), strings.Compare(a.End, b.End))
}
