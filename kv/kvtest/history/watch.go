package history

import (
	"slices"
	"time"
)

// A Sighting is a watch's report of a key: a put, or with an absent Cell a delete.
type Sighting struct {
	Key string        `json:"key"`
	At  time.Duration `json:"at"`
	Cell
	// Listed says that it is part of the present state, after a start or a reset,
	// and so may repeat what was told before.
	Listed bool `json:"listed,omitempty"`
}

// checkWatches requires that a watch tells only what happened, and never goes
// back, not even across a reset. That it misses no latest state can be seen only
// while it runs, and is left to the caller.
func (h *History) checkWatches() []Violation {
	puts := map[string]map[uint64]*Op{}
	for _, watch := range h.Watches {
		told := map[string]Sighting{} // The latest put.
		gone := map[string]bool{}
		for _, s := range watch {
			if puts[s.Key] == nil {
				puts[s.Key] = h.puts(s.Key)
			}
			last := told[s.Key]
			if s.Value == 0 {
				if last.Value == 0 || !h.mayHaveGone(s.Key, puts[s.Key][last.Value].Call, s.At) {
					return violation("watch", s.Key, "at %v it told of a delete that nobody made after %v", s.At, last.Cell)
				}
				gone[s.Key] = true
				continue
			}
			put := puts[s.Key][s.Value]
			if put == nil || !put.mayHaveWritten() || put.Call > s.At || put.Version != 0 && put.Version != s.Version {
				return violation("watch", s.Key, "at %v it told of %v, which nobody had written", s.At, s.Cell)
			}
			if s.Version < last.Version || s.Version == last.Version && (gone[s.Key] || !s.Listed) {
				return violation("watch", s.Key, "at %v it went back to %v after %v", s.At, s.Cell, last.Cell)
			}
			told[s.Key], gone[s.Key] = s, false
		}
	}
	return nil
}

// mayHaveGone reports whether a delete or an expiry can have removed key between
// two times.
func (h *History) mayHaveGone(key string, from, to time.Duration) bool {
	return slices.ContainsFunc(h.Ops[key], func(op Op) bool {
		removes := op.Kind == Delete || op.Expires != 0 && op.Expires-h.Skew <= to
		return op.mayHaveWritten() && removes && op.Call <= to && (op.Outcome == Unknown || op.Return >= from)
	})
}
