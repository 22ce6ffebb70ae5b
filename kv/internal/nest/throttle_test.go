package nest

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// A chase is a handover of everything in batches of four rows, and a writer that would append
// eight for each batch.
type chase struct {
	*peer
	cursor           string
	batches, written int
}

func newChase(t *testing.T) *chase {
	m := newCluster(t, 1, longLease)
	m.env.BatchRows = 4
	return &chase{peer: m.peer()}
}

// append reports whether the keeper took all eight.
func (c *chase) append() bool {
	for range 8 {
		if c.write(put(fmt.Sprintf("log/%06d", c.written), strings.Repeat("v", 32<<10))).next().Outcome == msg.Busy {
			return false
		}
		c.written++
	}
	return true
}

// batch reports whether the handover goes on.
func (c *chase) batch() bool {
	c.batches++
	txn, all := foreign(uint64(c.batches)), ident.AllHashes()
	take := c.ask(msg.Request{Verb: msg.Propose, Command: state.Command{
		Step: state.Prepare, Txn: txn, Spans: state.Spans{{Keys: cell.Range{Start: c.cursor}, Hashes: all, Changes: true}},
		Batch: &state.Batch{Handover: ident.Handover{Number: 1, Hashes: all, To: 1}},
	}}).want(msg.Served).Take
	c.propose(state.Resolve, txn).want(msg.Served)
	c.cursor = take.Spans[0].Keys.End
	return c.cursor != ""
}

func TestAHandoverEndsThoughAWriterAppendsFasterThanItsCursorMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newChase(t)
		for c.append(); c.batch(); {
			before := c.written
			if c.append(); c.written == before {
				t.Fatalf("the writer got nothing in after batch %d", c.batches)
			}
			if c.batches == 100 {
				t.Fatalf("the cursor is at %s, and the writer at %d", c.cursor, c.written)
			}
		}
	})
}

func TestAHandoverSlowsOnlyWritersAheadOfItAndOnlyWhileItMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newChase(t)
		for c.append() {
			if !c.batch() || c.batches == 100 {
				t.Fatal("the writer was never slowed")
			}
		}
		c.write(put("behind", "v")).want(msg.Served)
		time.Sleep(throttleLapse)
		if !c.append() {
			t.Error("a handover that stands still holds a writer back")
		}
	})
}
