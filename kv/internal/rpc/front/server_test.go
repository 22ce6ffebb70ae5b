package front

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/once"
	"github.com/pogokv/pogokv/wire"
)

// A stoppingService answers any write with the same results.
type stoppingService struct {
	Node
	results []cell.Result
}

func (s stoppingService) WriteCall(context.Context, once.Call, []cell.Op) []cell.Result {
	return slices.Clone(s.results)
}

func TestWritesGoToAnotherNodeOnlyIfTheStoppedOneAppliedNone(t *testing.T) {
	late := cell.Result{Status: cell.Retryable, Err: fault.ErrClosed}
	inDoubt := cell.Result{Status: cell.InDoubt, Err: fault.Unknown(fault.ErrClosed)}
	for i, first := range []cell.Result{late, inDoubt, {Status: cell.OK}} {
		s := &Server{node: stoppingService{results: []cell.Result{first, late}}}
		call := serverCall{server: s, node: s.node, request: request{verb: verbWrite}}
		if p := call.serve(t.Context()); (p.admission == closing) != (i == 0) {
			t.Errorf("after %+v: %+v", first, p)
		}
	}
}

// A stalledDisk has only the key "hot" in its cache, and no other read of it ends.
type stalledDisk struct {
	scripted
	reading chan struct{}
}

func (stalledDisk) Peek(key string) *cell.Cell {
	if key == "hot" {
		return &cell.Cell{Version: 1}
	}
	return nil
}

func (d stalledDisk) Read(ctx context.Context, _ []string, _ bool) ([]cell.Cell, error) {
	close(d.reading)
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestGetThatWaitsForTheDiskHoldsUpNoOtherCall(t *testing.T) {
	disk := stalledDisk{reading: make(chan struct{})}
	c, err := Dial(t.Context(), t.Context(), []string{listen(t, NewServer(disk, budget.NewPools(0), nil))}, false, wire.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	cold := make(chan error)
	go func() { _, err := c.Read(ctx, []string{"cold"}, false); cold <- err }()
	<-disk.reading
	if cells, err := c.Read(ctx, []string{"hot"}, false); err != nil || cells[0].Version != 1 {
		t.Errorf("the hot get gave %v, %v", cells, err)
	}
	cancel()
	if <-cold == nil {
		t.Error("the cold get was answered")
	}
}
