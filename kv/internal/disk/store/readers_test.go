package store

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/hooks"
)

func TestAHungReadStaysTheOldestWhileOthersFinish(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	var hangNext atomic.Bool
	hung, resume := make(chan struct{}), make(chan struct{})
	s := mustOpen(t, Options{Dir: t.TempDir(), Hooks: &hooks.Hooks{BeforeRead: func() {
		if hangNext.Swap(false) {
			close(hung)
			<-resume
		}
	}}})
	table := install(t, s, 0, numbered(10, 10))

	var reader sync.WaitGroup
	hangNext.Store(true)
	reader.Go(func() { table.Fetch('c', key(0)) })
	<-hung
	before := s.OldestRead()
	table.Fetch('c', key(1))
	after := s.OldestRead()
	close(resume)
	reader.Wait()
	if idle := s.OldestRead(); before == 0 || after != before || idle != 0 {
		t.Errorf("the oldest read was %d, then %d, and with none under way %d", before, after, idle)
	}
}
