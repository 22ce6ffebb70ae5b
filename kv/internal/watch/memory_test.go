package watch

import (
	"fmt"
	"testing"
)

func TestInboxesTogetherKeepWithinTheirMeterAndSpareTheSmall(t *testing.T) {
	m := &meter{limit: 1 << 20}
	small := newInbox(maxInbox, m)
	all := []*inbox{small}
	for range 20 {
		in := newInbox(maxInbox, m)
		all = append(all, in)
		for i := range 2000 {
			in.add(change{Key: fmt.Sprint(i)})
		}
	}
	m.add(int(m.limit)) // As if stalled consumers had values.
	small.add(change{Key: "a"})
	small.add(change{Key: "b"})
	m.add(-int(m.limit))
	if changes, missed := small.take(); len(changes) != 2 || missed {
		t.Errorf("the small inbox has %v, and missed is %v", changes, missed)
	}
	if used := m.used.Load(); used < m.limit/2 || used > m.limit+spareBytes {
		t.Errorf("the inboxes have %d bytes", used)
	}
	for _, in := range all {
		in.take()
	}
	if used := m.used.Load(); used != 0 {
		t.Errorf("%d bytes were not given back", used)
	}
}
