package nest

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestPlacesStartOldestFirstAndOnlyWithAllTheirKeys(t *testing.T) {
	q := newQueues()
	var started []string
	join := func(name string, since time.Duration, keys string) *queuePosition {
		p := &queuePosition{keys: strings.Fields(keys), since: since, start: func() { started = append(started, name) }}
		q.join(p)
		return p
	}
	want := func(names ...string) {
		t.Helper()
		if !slices.Equal(started, names) {
			t.Fatalf("%v started, want %v", started, names)
		}
		started = nil
	}
	first := join("first", 5, "a")
	young := join("young", 9, "a")
	old := join("old", 1, "a b") // It passes those that wait, but not one that has started.
	behind := join("behind", 3, "b")
	gone := join("gone", 2, "a")
	want("first")
	q.leave(gone)
	want()
	q.leave(first)
	want("old")
	q.leave(old)
	want("young", "behind")
	q.leave(young)
	if q.leave(behind); len(q.byKey) > 0 {
		t.Errorf("queues are left: %v", q.byKey)
	}
}
