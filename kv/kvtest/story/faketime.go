package story

import (
	"runtime"
	"testing"
	"testing/synctest"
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
	synctest.Test(t, test)
}

// emptyPools drops what every sync.Pool holds, which takes two collections.
func emptyPools() {
	runtime.GC()
	runtime.GC()
}
