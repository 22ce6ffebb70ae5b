package once

import (
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/codec/codectest"
)

func FuzzTry(f *testing.F) {
	codectest.Fuzz(f, (*Try).Write, (*Try).Read, Try{}, Try{Call{Client: 1 << 63, Number: 9, Acked: 3}, EveryRound})
}

func TestCallIsAcknowledgedOnlyWhenItAndAllBeforeItHaveEnded(t *testing.T) {
	var n Numbering
	var calls [6]Ticket
	begin := func(i, wantAcked int) {
		t.Helper()
		n.Begin(&calls[i], int64(time.Hour)-int64(i)*1e9) // The clock runs backwards.
		if i > 0 && calls[i].Number <= calls[i-1].Number || calls[i].Acked != calls[wantAcked].Number {
			t.Fatalf("call %d is %+v, and should acknowledge all before %+v", i, calls[i].Call, calls[wantAcked].Call)
		}
	}
	begin(0, 0)
	begin(1, 0)
	begin(2, 0)
	n.End(&calls[1])
	begin(3, 0)
	n.End(&calls[3])
	n.End(&calls[0])
	begin(4, 2)
	n.End(&calls[2])
	n.End(&calls[4])
	begin(5, 5)
}

func TestNumbersOfASlowClockKeepAheadOfTheHorizon(t *testing.T) {
	var n Numbering
	var first, later Ticket
	const horizon = 1 << 50
	n.RaiseHorizon(horizon)
	n.RaiseHorizon(5)
	n.Begin(&first, 0)
	n.Begin(&later, int64(time.Hour))
	if first.Number < horizon || later.Number-first.Number != uint64(time.Hour.Microseconds()) {
		t.Errorf("the numbers are %d, and an hour later %d", first.Number, later.Number)
	}
	if !n.NumberIsInRange(later.Call, 0) || n.NumberIsInRange(Call{Number: 1 << 62}, 0) {
		t.Error("a wild number is not told from a sound one")
	}
}
