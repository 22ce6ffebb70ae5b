package nest

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/pogokv/pogokv/kv/internal/lease"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

func TestWriteThatWaitsForAHolderKeepsItsValueWhileOthersPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		writer, holder := holding(newCluster(t, 1, longLease))
		written := writer.write(put("k", "new"))
		for range 2 {
			writer.write(put("other", strings.Repeat("x", 100))).result()
		}
		holder.obey(lease.Invalidate, lease.Confirm)
		written.result()
		writer.wantValue("k", "new")
	})
}

func TestWriteThatMeetsALockKeepsItsValueWhileOthersQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		p := m.peer()
		p.propose(state.Prepare, foreign(1), put("k", "aborted")).want(msg.Served)
		release := m.stall()
		defer release()
		written := p.write(put("k", "new"))
		m.until("the write is at the log", func(k *keeper) bool { return len(k.pipeline.inFlight) > 0 })
		p.write(put("other", strings.Repeat("x", 100)))
		release()
		m.until("the write waits", func(k *keeper) bool {
			for i := range k.parked["k"] {
				k.parked["k"][i].until = longLease // However slow the disk is.
			}
			return len(k.parked["k"]) == 1
		})
		p.propose(state.Abort, foreign(1)).want(msg.Served)
		written.result()
		p.wantValue("k", "new")
	})
}

func TestQueuedWritesOfAnySizeKeepTheirValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newCluster(t, 1, longLease)
		p, release := m.peer(), m.stall()
		defer release()
		sizes := []int{0, 1, 4096 / 3, 4096, 5, maxEntry, 4096 / 2, 4096 / 2, maxEntry / 2, 7}
		value := func(i int) string { return strings.Repeat(string(rune('a'+i)), sizes[i]) }
		var writes []answer
		for i := range sizes {
			writes = append(writes, p.write(put(fmt.Sprint(i), value(i))))
		}
		release()
		for i, written := range writes {
			written.result()
			p.wantValue(fmt.Sprint(i), value(i))
		}
	})
}
