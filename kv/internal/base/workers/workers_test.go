package workers

import (
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
)

func TestCrewTakesNoMoreThanItsLimitAndWaitsForWhatItTook(t *testing.T) {
	defer goleak.VerifyNone(t)
	const limit = 2 * maxIdle
	c, release := New(limit), make(chan struct{})
	var finished atomic.Int64
	job := func() {
		<-release
		finished.Add(1)
	}
	for i := range limit + 5 {
		if c.Go(job) != (i < limit) {
			t.Errorf("job %d met the wrong answer", i)
		}
	}
	close(release)
	c.Close()
	if finished.Load() != limit || c.Busy() != 0 || c.Go(job) {
		t.Errorf("after Close, %d jobs have finished and %d run", finished.Load(), c.Busy())
	}
}
