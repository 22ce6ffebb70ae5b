package nest

import (
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// glance looks until it has an answer, since the driver may have the lock.
func (m *member) glance(key string) (c cell.Cell) {
	m.t.Helper()
	eventually(m.t, "a glance is answered", func() (ok bool) {
		c, ok = m.nest().Glance(key)
		return ok
	})
	return c
}

func (m *member) wantNoGlance(key, when string) {
	m.t.Helper()
	m.until("it leads", func(k *keeper) bool {
		if c, ok := k.glance(key); ok {
			m.t.Errorf("a glance saw %+v %s", c, when)
		}
		return true
	})
}

func TestGlanceSeesWhatAReadWouldAndFillsTheCache(t *testing.T) {
	m := newCluster(t, 1, longLease)
	written := m.peer().write(put("k", "v")).result()
	if c := m.glance("k"); string(c.Value) != "v" || c.Version != written.Version {
		t.Errorf("got %+v", c)
	}
	if c := m.glance("missing"); c.Version != 0 {
		t.Errorf("got %+v for a missing key", c)
	}
	cached := m.env.Hot.Read("k") != nil
	if ghost := m.env.Hot.Read("missing") != nil; !cached || ghost {
		t.Errorf("cached: %v; the missing key too: %v", cached, ghost)
	}
}

func TestGlanceLeavesToAReadWhatMustWait(t *testing.T) {
	m := newCluster(t, 1, longLease)
	p, brief := m.peer(), put("brief", "v")
	brief.TTL = longLease / 4
	p.write(put("k", "v"), brief).result()
	p.take("brief") // Its silent holder keeps it from being removed.
	p.propose(state.Prepare, foreign(1), put("locked", "v")).want(msg.Served)
	m.wantNoGlance("locked", "under a lock")

	m.env.Clock.StepWall(longLease / 2)
	m.wantNoGlance("brief", "past its deadline")

	m.until("it leads", func(k *keeper) bool {
		k.env.Clock.StepWall(2 * longLease)
		if c, ok := k.glance("k"); ok {
			t.Errorf("a glance saw %+v without a lease", c)
		}
		return true
	})
}
