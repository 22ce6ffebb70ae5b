package front

import (
	"context"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/wire"
)

// A cold node has nothing in its cache. The version says how a get was served.
type cold struct {
	Node
	disk time.Duration
}

const glanced, read = 1, 2

func (cold) Peek(string) *cell.Cell { return nil }

func (c cold) Glance(string) (cell.Cell, bool) {
	time.Sleep(c.disk)
	return cell.Cell{Version: glanced}, true
}

func (cold) Read(context.Context, []string, bool) ([]cell.Cell, error) {
	return []cell.Cell{{Version: read}}, nil
}

func TestGetsLeaveTheReaderForAWhileAfterASlowOne(t *testing.T) {
	c, err := Dial(t.Context(), t.Context(), []string{listen(t, NewServer(cold{disk: slowGlance}))}, false, wire.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	want := func(quorum bool, version uint64) {
		t.Helper()
		if got, err := c.ReadOne(t.Context(), "k", quorum); err != nil || got.Version != version {
			t.Fatalf("got %+v, %v; want version %d", got, err, version)
		}
	}
	want(true, read)
	for range 2 {
		want(false, glanced)
		for range shyGets {
			want(false, read)
		}
	}
}

func TestQuickGetsStayOnTheReader(t *testing.T) {
	var s shyness
	if s.note(slowGlance - 1); !s.dares() {
		t.Error("a quick get made it shy")
	}
}
