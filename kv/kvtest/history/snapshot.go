package history

import "time"

// A Mark is an acknowledged add to a counter that only grows. So a snapshot includes the add
// exactly if it has that counter at Sum or above.
type Mark struct {
	Key    string        `json:"key"`
	Sum    int64         `json:"sum"`
	Call   time.Duration `json:"call"`
	Return time.Duration `json:"return"`
}

// A Snapshot is what one scan found of all those counters.
type Snapshot struct {
	Via      string           `json:"via"`
	Call     time.Duration    `json:"call"`
	FirstRow time.Duration    `json:"first_row"` // Or the end, if there was none.
	Sums     map[string]int64 `json:"sums"`
}

// checkSnapshots requires of each scan a moment, between its call and its first row, that comes
// after the call of every add that it includes and before the return of every other.
func (h *History) checkSnapshots() []Violation {
	for _, s := range h.Snapshots {
		var latest, missing *Mark // The last add that it includes, and the first that it lacks.
		for i := range h.Marks {
			switch m := &h.Marks[i]; {
			case s.Sums[m.Key] >= m.Sum && (latest == nil || m.Call > latest.Call):
				latest = m
			case s.Sums[m.Key] < m.Sum && (missing == nil || m.Return < missing.Return):
				missing = m
			}
		}
		switch {
		case missing != nil && missing.Return < s.Call:
			return violation("stale scan", missing.Key, "a scan via %s at %v lacks %+v", s.Via, s.Call, *missing)
		case latest != nil && latest.Call > s.FirstRow:
			return violation("late scan", latest.Key, "a scan via %s whose first row came at %v has %+v", s.Via, s.FirstRow, *latest)
		case missing != nil && latest != nil && missing.Return < latest.Call:
			return violation("torn scan", missing.Key, "a scan via %s at %v has %+v, and lacks the earlier %+v", s.Via, s.Call, *latest, *missing)
		}
	}
	return nil
}
