package load

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/pogokv/pogokv/bench/trace"
)

// A diary notes the calls that it gets, except those that fill it.
type diary struct {
	mu    sync.Mutex
	calls []string
}

func (d *diary) note(call string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.calls = append(d.calls, call)
	return nil
}

func (d *diary) Get(_ context.Context, key string) ([]byte, error) { return nil, d.note("get " + key) }
func (d *diary) Put(_ context.Context, key string, _ []byte) error { return d.note("put " + key) }
func (d *diary) PutAll(context.Context, []string, [][]byte) error  { return nil }

func TestReplayKeepsEachClientAtItsStoreAndInOrder(t *testing.T) {
	even, odd := &diary{}, &diary{}
	r, err := Replay(t.Context(), []Store{even, odd}, trace.Trace{Keys: []string{"a", "b"}, Ops: []trace.Op{
		{Client: 7}, {Client: 4, Key: 1, Write: true}, {Client: 7, Write: true}, {Client: 4}, {Client: 7, Key: 1},
	}}, Options{})
	if err != nil || r.Get.Ops != 3 || r.Put.Ops != 2 || r.Seconds > 60 {
		t.Errorf("the result is %+v, and the error %v", r, err)
	}
	if !slices.Equal(even.calls, []string{"put b", "get a"}) || !slices.Equal(odd.calls, []string{"get a", "put a", "get b"}) {
		t.Errorf("the stores got %q and %q", even.calls, odd.calls)
	}
}
