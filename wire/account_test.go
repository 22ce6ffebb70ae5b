package wire

import (
	"errors"
	"sync/atomic"
	"testing"
)

// A ledger is an Account that a test can fill.
type ledger struct {
	unbounded
	full  *atomic.Bool
	bytes atomic.Int64
}

func (l *ledger) Set(bytes int) { l.bytes.Store(int64(bytes)) }

func (l *ledger) TryResize(bytes int) bool {
	room := !l.full.Load()
	if room {
		l.Set(bytes)
	}
	return room
}

func TestLongCallWithoutRoomIsRefusedAndTheConnectionGoesOn(t *testing.T) {
	var full atomic.Bool
	ledgers := make(chan *ledger, 2)
	s := listen(t, Options{NewAccount: func(func()) Account {
		l := &ledger{full: &full}
		ledgers <- l
		return l
	}})
	c := s.dial(t, Options{Hello: func() Hello { return Hello{Role: RoleWriter} }})
	full.Store(true)
	if _, err := c.Call(t.Context(), kindNote, noise(1<<20)); !errors.Is(err, ErrNoRoom) || !errors.Is(err, ErrNotSent) || len(s.notes) > 0 {
		t.Fatalf("got %v, and %d calls were delivered", err, len(s.notes))
	}
	wantEcho(t, c, noise(100))
	full.Store(false)
	wantEcho(t, c, noise(1<<20))
	for range 2 {
		l := receive(t, ledgers)
		eventually(t, "the memory is given back", func() bool { return l.bytes.Load() == 0 })
	}
}

func TestShortMessagesPassLongCallsAndDoNotStarveThem(t *testing.T) {
	s, link := listen(t, Options{limits: patient()}), new(tap)
	c := s.dial(t, Options{DialContext: link.dial, limits: patient()})
	wantEcho(t, c, nil)
	link.mute.Store(true)
	const long, short, shorts = 4 * maxFrame, 4 << 10, 1000
	for range 2 {
		check(t, c.Go(kindNote, noise(long), func([]byte, error) {}))
	}
	for range shorts {
		check(t, c.Go(kindNote, noise(short), func([]byte, error) {}))
	}
	link.mute.Store(false)
	for i := range shorts + 2 {
		if len(receive(t, s.notes)) == long && (i < 2 || i > shorts/2) {
			t.Errorf("a long call arrived as message %d", i)
		}
	}
}
