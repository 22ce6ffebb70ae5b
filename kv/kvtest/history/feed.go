package history

import (
	"maps"
	"slices"
)

// A Change is one event of a feed. Its Value is zero for a delete or an expiry.
type Change struct {
	Key     string `json:"key"`
	Value   uint64 `json:"value,omitempty"`
	Version uint64 `json:"version"`
}

// checkFeed requires the feed to have the acknowledged writes of each key, each once, and
// nothing but those and writes of unknown outcome.
func (h *History) checkFeed() []Violation {
	changes := map[string][]Change{}
	for _, c := range h.Feed {
		changes[c.Key] = append(changes[c.Key], c)
	}
	for _, key := range slices.Sorted(maps.Keys(h.Ops)) {
		if !h.FeedIsWhole {
			break
		}
		if found := h.checkChanges(key, changes[key]); found != nil {
			return found
		}
	}
	return nil
}

func (h *History) checkChanges(key string, changes []Change) []Violation {
	puts, told := h.puts(key), map[uint64]uint64{}
	var present uint64 // The key's version before each change.
	deletes, mayExpire := 0, 0
	for _, c := range changes {
		before := present
		if present = 0; c.Value == 0 {
			deletes++
			continue
		}
		switch put := puts[c.Value]; {
		case put == nil || !put.mayHaveWritten():
			return violation("feed", key, "it has a put of %d, which was never applied", c.Value)
		case told[c.Value] != 0:
			return violation("feed", key, "it has %v twice", put)
		case put.Conditional && put.IfVersion != before:
			return violation("feed", key, "it has %v after version %d", put, before)
		case put.Expires != 0:
			mayExpire++
		}
		told[c.Value], present = c.Version, c.Version
	}
	least, most := 0, mayExpire
	for i := range h.Ops[key] {
		op := &h.Ops[key][i]
		happened := op.Kind == Put && op.Outcome == Done || !op.isWrite() && op.Value != 0
		switch {
		case happened && (told[op.Value] == 0 || op.Version != 0 && op.Version != told[op.Value]):
			return violation("feed", key, "it has version %d for %v", told[op.Value], op)
		case op.Kind == Delete && op.Outcome == Done && op.Found:
			least, most = least+1, most+1
		case op.Kind == Delete && op.Outcome == Unknown:
			most++
		}
	}
	if deletes < least || deletes > most {
		return violation("feed", key, "it has %d deletes, and there were %d to %d", deletes, least, most)
	}
	return nil
}
