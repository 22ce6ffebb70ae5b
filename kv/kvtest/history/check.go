package history

import (
	"context"
	"maps"
	"slices"
	"time"
)

// maxKeys is how many keys with violations are enough to stop looking.
const maxKeys = 20

// Check returns the violations in h. A key whose search for a linearization takes
// longer than patience is one. It stops early if ctx ends.
func (h *History) Check(ctx context.Context, patience time.Duration) []Violation {
	var found []Violation
	for _, key := range slices.Sorted(maps.Keys(h.Ops)) {
		if len(found) >= maxKeys || ctx.Err() != nil {
			break
		}
		if plain := h.checkSources(key); plain != nil {
			found = append(found, plain...)
		} else {
			found = append(found, h.checkLinearizable(key, patience)...)
		}
	}
	return slices.Concat(found, h.checkScans(), h.checkWatches(), h.checkAudits(), h.checkTransfers(), h.checkSnapshots(), h.checkFeed())
}

// puts returns the puts of key, by value.
func (h *History) puts(key string) map[uint64]*Op {
	puts := map[uint64]*Op{}
	for i := range h.Ops[key] {
		if op := &h.Ops[key][i]; op.Kind == Put {
			puts[op.Value] = op
		}
	}
	return puts
}

// checkSources finds the violations that take no search and have a plain name: a
// read of what was never written, and one of what had been overwritten.
func (h *History) checkSources(key string) []Violation {
	ops, puts := h.Ops[key], h.puts(key)
	var acknowledged []*Op
	for _, put := range puts {
		if put.Outcome == Done && put.Version != 0 {
			acknowledged = append(acknowledged, put)
		}
	}
	slices.SortFunc(acknowledged, func(a, b *Op) int { return int(a.Return - b.Return) })
	for i := range ops {
		read := &ops[i]
		if read.isWrite() || read.Value == 0 {
			continue
		}
		if put := puts[read.Value]; put == nil {
			return violation("phantom value", key, "nobody wrote what was read at %v by %v", read.Return, read)
		} else if !put.mayHaveWritten() {
			return violation("refused write applied", key, "%v, and then at %v %v", put, read.Return, read)
		}
		for _, put := range acknowledged {
			if put.Return >= read.Call {
				break
			}
			if put.Version > read.Version {
				check := "stale read"
				if read.Kind == Final {
					check = "lost write"
				}
				return violation(check, key, "at %v %v, and then at %v %v", put.Return, put, read.Call, read)
			}
		}
	}
	return nil
}

// A Scan is the keys that one scan, or one listing of a watch, gave in order.
// What it said of each key in its range is among that key's ops.
type Scan struct {
	Start string   `json:"start"`
	End   string   `json:"end"`
	Keys  []string `json:"keys"`
}

func (h *History) checkScans() []Violation {
	for _, s := range h.Scans {
		for i, key := range s.Keys {
			switch {
			case key < s.Start || key >= s.End:
				return violation("scan", key, "it is outside the range from %s to %s", s.Start, s.End)
			case i > 0 && key <= s.Keys[i-1]:
				return violation("scan", key, "it came after %s", s.Keys[i-1])
			}
		}
	}
	return nil
}
