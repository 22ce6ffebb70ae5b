package kv_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

func TestStarvedMemberGivesItsNestsAwayUnlessAllAreStarved(t *testing.T) {
	var starved atomic.Int64 // How many members are, from the first.
	starved.Store(3)
	late := func(i int, h *kvtest.Hooks) {
		h.Late = func() time.Duration {
			if int64(i) < starved.Load() {
				return 90 * time.Millisecond
			}
			return 0
		}
	}
	story.Run(t, story.Options{Nodes: 3, Nests: 6, Hooks: late}, func(c *story.Cluster) {
		wantAfter := func(d time.Duration, want string) {
			c.T.Helper()
			c.Advance(d)
			if got := fmt.Sprint(keeps(c.T, c.DB(1))); got != want {
				c.T.Fatalf("the members keep %s nests, want %s", got, want)
			}
		}
		wantAfter(15*time.Second, "[2 2 2]")
		starved.Store(1)
		wantAfter(10*time.Second, "[0 3 3]")
		starved.Store(0)
		wantAfter(30*time.Second, "[0 3 3]")
		wantAfter(40*time.Second, "[2 2 2]")
	})
}
