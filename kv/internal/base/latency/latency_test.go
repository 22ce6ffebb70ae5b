package latency

import (
	"testing"
	"time"
)

func TestABucketHoldsItsBoundAndAllBelow(t *testing.T) {
	var h Histogram
	for _, d := range []time.Duration{0, ms, ms + 1, time.Hour} {
		h.Observe(d)
	}
	got := map[time.Duration]uint64{}
	count, sum := h.Read(func(upTo time.Duration, count uint64) { got[upTo] = count })
	if got[500*us] != 1 || got[ms] != 2 || got[2500*us] != 3 || got[10*time.Second] != 3 || count != 4 || sum != time.Hour+2*ms+1 {
		t.Errorf("%d durations make %v, in the buckets %v", count, sum, got)
	}
}
