package story_test

import (
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

func TestIsolatedHolderStopsReadingWhenItsLeaseEnds(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3}, func(c *story.Cluster) {
		c.Put(c.DB(0), "user/7", "Ada")
		holder := c.HolderOf("user/7")
		c.Isolate(holder)
		c.WantValue(c.DB(holder), "user/7", "Ada")
		c.Advance(time.Second)
		c.WantGetError(c.DB(holder), "user/7", kv.ErrUnavailable)
	})
}

func TestIsolatedHolderStopsReadingThoughItsWallClockIsSetBack(t *testing.T) {
	clocks := map[int]*kvtest.Clock{}
	story.FakeTime(t, func(t *testing.T) {
		for i := range 3 {
			clocks[i] = kvtest.NewClock(0)
		}
		c := story.New(t, story.Options{Nodes: 3, Hooks: func(i int, h *kvtest.Hooks) { h.Clock = clocks[i] }})
		c.Put(c.DB(0), "user/7", "Ada")
		holder := c.HolderOf("user/7")
		c.Isolate(holder)
		clocks[holder].StepWall(-time.Hour)
		c.Advance(time.Second)
		c.WantGetError(c.DB(holder), "user/7", kv.ErrUnavailable)
		c.WantSound()
	})
}

func TestAcknowledgedWriteOutlivesAPowerCutOfEveryNode(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3}, func(c *story.Cluster) {
		client, visitor := c.Client("c1", kv.DialConfig{Direct: true}), c.Visitor("v1")
		c.Put(client, "user/7", "Ada")
		c.Crash(0, 1, 2)
		c.Revive(0, 1, 2)
		c.WantValue(visitor, "user/7", "Ada")
	})
}
