package story

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

// FakeTime runs test under testing/synctest, where time moves only when every
// goroutine waits. Nodes in it need a kvtest.MemoryNetwork. Temporary directories
// are in memory where the system has room there, so that a sync costs nothing.
//
// The test must not be parallel, nor run beside any other cluster: yamux keeps
// timers in a process-wide pool, and a timer that enters or leaves fake time is a
// fatal error.
func FakeTime(t *testing.T, test func(t *testing.T)) {
	t.Helper()
	t.Setenv("TMPDIR", fastTempDir()) // Setenv also refuses a parallel test.
	emptyPools()
	defer emptyPools()
	defer keepPreempting()()
	synctest.Test(t, test)
}

// keepPreempting keeps a real timer pending until stop is called. With none, the part of Go's
// runtime that preempts goroutines may sleep for a minute. yamux needs it: a stream's reader
// spins while its session closes, and on one processor nothing else would run meanwhile.
func keepPreempting() (stop func()) {
	ticker, stopped := time.NewTicker(50*time.Millisecond), make(chan struct{})
	go func() {
		for {
			select {
			case <-ticker.C:
			case stopped <- struct{}{}:
				return
			}
		}
	}()
	return func() {
		<-stopped
		ticker.Stop()
	}
}

// emptyPools drops what every sync.Pool holds, which takes two collections.
func emptyPools() {
	runtime.GC()
	runtime.GC()
}
