package wire

import (
	"testing"
	"time"
)

func TestAnUnusedConnectionRestsUntilEitherEndNeedsIt(t *testing.T) {
	l := defaultLimits()
	p, now := pacer{limits: l}, time.Duration(0)
	sendsIn := func(d time.Duration, inUse, peerWaits bool) (sends int) {
		for range d / l.keepalive {
			if now += l.keepalive; p.tick(now, inUse, peerWaits) {
				sends++
			}
		}
		return sends
	}
	const span = 20 * time.Second
	all := int(span / l.keepalive)
	sendsIn(span, false, false)
	if got := sendsIn(span, false, false); got != all/restFactor {
		t.Errorf("an end that rests sent %d keepalives", got)
	}
	if heard := now - restFactor*l.keepalive; p.silentSince(heard) < now {
		t.Error("it holds its peer's rest against it")
	}
	if got := sendsIn(span, false, true); got != all {
		t.Errorf("it sent %d keepalives to a peer that waits for it", got)
	}
	if got := sendsIn(l.keepalive, true, false); got != 1 || p.silentSince(now-span) != now {
		t.Errorf("once in use it sent %d keepalives, and counts silence from %v at %v", got, p.silentSince(now-span), now)
	}
}
