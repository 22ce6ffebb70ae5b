package replica

import (
	"testing"
	"testing/synctest"

	"github.com/pogokv/pogokv/kv/internal/base/hooks"
)

func TestOnlyGroupsWithOtherVotersAwaitTheDiskThroughThePoller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 2, 1, 1, hooks.Hooks{})
		disk := c.nodes[0].disk
		c.put(0, "k", "first")
		before := disk.Polls()
		c.put(0, "k", "alone")
		if disk.Polls() != before {
			t.Error("a sole voter waits for the poller, which a busy program seldom runs")
		}
		c.swap(c.addLearner(c.nodes[1]), 0)
		c.put(0, "k", "shared")
		if disk.Polls() == before {
			t.Error("with a second voter the log does not wait for the poller")
		}
	})
}
