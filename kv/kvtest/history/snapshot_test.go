package history

import "testing"

func TestAScanMustFitOneMoment(t *testing.T) {
	marks := []Mark{{Key: "a", Sum: 1, Call: 10, Return: 20}, {Key: "b", Sum: 1, Call: 30, Return: 40}}
	for _, c := range []struct {
		want string
		scan Snapshot
	}{
		{"", Snapshot{Call: 5, FirstRow: 50}},
		{"", Snapshot{Call: 25, FirstRow: 50, Sums: map[string]int64{"a": 1}}},
		{"stale scan", Snapshot{Call: 25, FirstRow: 50}},
		{"late scan", Snapshot{Call: 5, FirstRow: 25, Sums: map[string]int64{"a": 1, "b": 1}}},
		{"torn scan", Snapshot{Call: 5, FirstRow: 50, Sums: map[string]int64{"b": 1}}},
	} {
		h, got := History{Marks: marks, Snapshots: []Snapshot{c.scan}}, ""
		for _, v := range h.Check(t.Context(), 0) {
			got += v.Check
		}
		if got != c.want {
			t.Errorf("%+v is judged %q, want %q", c.scan, got, c.want)
		}
	}
}
