package wire

import (
	"bytes"
	"context"
	"testing"
	"time"
)

func brisk() *limits {
	return limited(func(l *limits) { l.keepalive, l.silence = 50*time.Millisecond, time.Second })
}

// verdictAt runs a watchdog over a peer last heard at heard, and returns when it
// gives up. Each sleep is lengthened by late.
func verdictAt(heard time.Duration, late func(now time.Duration) time.Duration) time.Duration {
	dog := watchdog{limits: defaultLimits(), due: time.Second}
	for now := time.Second; ; {
		sleep, err := dog.check(now, min(heard, now), 0)
		if err != nil {
			return now
		}
		now += sleep + late(now)
	}
}

func TestWatchdogBlamesThePeerOnlyForItsOwnSilence(t *testing.T) {
	const heard = 2300 * time.Millisecond
	if at := verdictAt(heard, func(time.Duration) time.Duration { return 0 }); at != heard+2*time.Second {
		t.Errorf("a silent peer was given up at %v", at)
	}
	frozen := func(now time.Duration) time.Duration {
		if now == 3*time.Second {
			return time.Minute
		}
		return 0
	}
	if at := verdictAt(heard, frozen); at != 64500*time.Millisecond {
		t.Errorf("after waking at 63.5s, the peer was given up at %v", at)
	}
	if at := verdictAt(heard, func(time.Duration) time.Duration { return time.Second }); at > 20*time.Second {
		t.Errorf("a starved process kept a dead peer until %v", at)
	}
}

func TestSilentPeerIsDroppedAndAnIdleOneIsNot(t *testing.T) {
	t.Parallel()
	s, link := listen(t, Options{limits: brisk()}), new(tap)
	idle := s.dial(t, Options{limits: brisk()})
	receive(t, s.conns)
	time.Sleep(500 * time.Millisecond)
	s.dial(t, Options{DialContext: link.dial})
	link.mute.Store(true)
	ctx := receive(t, s.conns).Context()
	receive(t, ctx.Done())
	wantText(t, context.Cause(ctx), "silent")
	wantEcho(t, idle, nil)
}

func TestSlowLinkCarryingALongMessageStaysOpen(t *testing.T) {
	t.Parallel()
	s, p, link := listen(t, Options{limits: brisk()}), newPeer(), new(tap)
	c := s.dial(t, Options{limits: brisk(), Handler: p, DialContext: link.dial})
	link.readDelay.Store(int64(100 * time.Millisecond)) // One frame outlasts the silence limit.
	body := noise(maxFrame)
	check(t, receive(t, s.conns).Send(kindNote, body))
	if !bytes.Equal(receive(t, p.notes), body) || c.Context().Err() != nil {
		t.Fatal(context.Cause(c.Context()))
	}
}

func TestPeerThatTalksButNeverReadsIsDropped(t *testing.T) {
	t.Parallel()
	s := listen(t, Options{limits: limited(func(l *limits) { l.keepalive, l.stall = 50*time.Millisecond, 200*time.Millisecond })})
	link := new(tap)
	wantEcho(t, s.dial(t, Options{DialContext: link.dial, limits: patient()}), nil)
	link.deaf.Store(true)
	c := receive(t, s.conns)
	check(t, c.Send(kindIgnore, noise(MaxMessage)))
	receive(t, c.Context().Done())
	wantText(t, context.Cause(c.Context()), "has not read")
}

func TestClientThatIsHeldBackIsNotTakenForSilent(t *testing.T) {
	t.Parallel()
	strict := brisk()
	strict.softQueue = 1 << 20
	s, link := listen(t, Options{limits: strict}), new(tap)
	c := s.dial(t, Options{Hello: says(Hello{Role: RoleReader}), DialContext: link.dial, limits: limited(func(l *limits) {
		l.keepalive, l.silence = strict.keepalive, time.Minute
	})})
	wantEcho(t, c, nil)
	link.deaf.Store(true)
	results := make(chan error, 100)
	for range cap(results) {
		check(t, c.Go(kindBig, nil, func(_ []byte, err error) { results <- err }))
	}
	eventually(t, "the server is congested", receive(t, s.conns).Congested)
	check(t, c.Go(kindEcho, nil, nil)) // The server's reader stops here, if it has not already.
	time.Sleep(2 * strict.silence)
	link.deaf.Store(false)
	for range cap(results) {
		check(t, receive(t, results))
	}
}
