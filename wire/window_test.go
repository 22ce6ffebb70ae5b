package wire

import "testing"

func TestUrgentMessageWaitsBehindOneWindowAtMost(t *testing.T) {
	s, p := listen(t, Options{}), newPeer()
	p.notes = make(chan []byte) // The reader waits for the test.
	s.dial(t, Options{Handler: p})
	far := receive(t, s.conns)
	const size, notes = 16 << 10, 512
	for range notes {
		check(t, far.Send(kindNote, noise(size)))
	}
	eventually(t, "the window shuts", func() bool {
		far.mu.Lock()
		defer far.mu.Unlock()
		return !far.window.open() && far.writerIdle
	})
	check(t, far.SendUrgent(kindNote, nil))
	eventually(t, "the urgent message leaves", func() bool {
		far.mu.Lock()
		defer far.mu.Unlock()
		return far.urgentQueued == 0
	})
	for before := range notes + 1 {
		if len(receive(t, p.notes)) == 0 && before*size > callWindow+maxFrame {
			t.Errorf("the urgent message came after %d bytes", before*size)
		}
	}
}
