package replica

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/knobs"
	"github.com/pogokv/pogokv/kv/internal/disk/wal"
)

// rings counts this process's io_uring instances. The logs of other tests are
// wrapped, and open none.
func rings(t *testing.T) (n int) {
	files, err := filepath.Glob("/proc/self/fd/*")
	must(t, err)
	for _, file := range files {
		if target, _ := os.Readlink(file); target == "anon_inode:[io_uring]" {
			n++
		}
	}
	return n
}

func TestOnlyGroupsWithOtherVotersAwaitTheDiskThroughThePoller(t *testing.T) {
	log, _, err := wal.Open(t.TempDir(), maxSegmentBytes, &knobs.Knobs{})
	must(t, err)
	log.Poll(true)
	must(t, log.Append(nil))
	offered := rings(t) > 0
	if log.Abort(); !offered {
		t.Skip("this system or file system offers the log no io_uring")
	}

	c := newCluster(t, 2, 1, 1, knobs.Knobs{})
	first := c.nodes[0]
	first.close()
	first.bare = true
	first.start()
	c.put(0, "k", "alone")
	if rings(t) != 0 {
		t.Error("a sole voter waits for the poller, which a busy program seldom runs")
	}
	c.swap(c.addLearner(c.nodes[1]), 0)
	c.put(0, "k", "shared")
	if n := rings(t); n != 1 {
		t.Errorf("with a second voter the log has %d rings, not one", n)
	}
}
