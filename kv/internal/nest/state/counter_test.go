package state

import (
	"testing"
	"time"
)

func TestFreshCounterLeapsPastAClockThatIsBehind(t *testing.T) {
	now := time.UnixMicro(5000)
	if got := FreshCounter(4000, now); got != 5000 {
		t.Errorf("with a sound clock the counter is %d", got)
	}
	first, second := FreshCounter(6000, now), FreshCounter(6000, now)
	if min(first, second) < 6000+counterLeap || first == second {
		t.Errorf("with a clock that is behind, two restores begin at %d and %d", first, second)
	}
}
