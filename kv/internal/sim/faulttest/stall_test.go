package faulttest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

// A stall is three members, of which one can read nothing from its store's file.
type stall struct {
	*story.Cluster
	node    int
	hot     string     // A key that the node keeps and has cached, and of which holder has a copy.
	holder  int        // Another member.
	waiting chan error // Gets the results of a cold get and of a put that wait for the file.
	release func()
}

func stallReads(c *story.Cluster) *stall {
	stockCells(c)
	c.Advance(10 * time.Second) // The cells leave the write buffer, and the keepers are spread.
	s := &stall{Cluster: c, hot: damageKey(0), waiting: make(chan error, 2)}
	s.node, s.holder = c.KeeperOf(s.hot), c.HolderOf(s.hot)
	cold := 1
	for kvtest.Home(damageKey(cold), nests) != kvtest.Home(s.hot, nests) {
		cold++
	}
	s.release = c.StallReads(s.node)
	db, ctx := c.DB(s.node), c.Context()
	go func() { _, err := db.Get(ctx, damageKey(cold)); s.waiting <- err }()
	go func() { _, err := db.Put(ctx, damageKey(cold), []byte(damageValue(cold))); s.waiting <- err }()
	return s
}

func (s *stall) elections() (won uint64) {
	for _, db := range s.Running() {
		won += db.Stats().Elections
	}
	return won
}

func (s *stall) wantPromptGet(node int, opts ...kv.ReadOption) {
	s.T.Helper()
	ctx, cancel := context.WithTimeout(s.T.Context(), 50*time.Millisecond)
	defer cancel()
	got, err := s.DB(node).Get(ctx, s.hot, opts...)
	s.Must(errors.Join(err, unless(string(got.Value) == damageValue(0), "got %q", got.Value)))
}

func TestNodeWhoseReadsStallForFiveSecondsServesHotGetsAndKeepsItsNests(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3, Nests: nests}, func(c *story.Cluster) {
		s := stallReads(c)
		defer s.release()
		before := s.elections()
		for range 50 {
			c.Advance(100 * time.Millisecond)
			s.wantPromptGet(s.node)
			s.wantPromptGet(s.holder)
			s.wantPromptGet(s.holder, kv.Quorum()) // Only answered heartbeats let this through.
		}
		c.Must(unless(len(s.waiting) == 0, "a call that needs the file has ended, so no read was stalled"))
		s.release()
		c.Must(errors.Join(<-s.waiting, <-s.waiting))
		c.Advance(electionTime)
		c.Must(unless(s.elections() == before, "%d nests changed their keeper", s.elections()-before))
	})
}

func TestNodeWhoseReadsStallForGoodGivesItsNestsAway(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3, Nests: nests}, func(c *story.Cluster) {
		s := stallReads(c)
		defer s.release()
		c.Advance(15 * time.Second)
		for i := range 40 {
			at, err := c.DB(s.holder).Where(c.Context(), damageKey(i))
			c.Must(errors.Join(err, unless(at.Keeper != c.Name(s.node), "the node still keeps %s", damageKey(i))))
			c.Put(c.DB(s.node), damageKey(i), damageValue(i))
		}
		c.Must(errors.Join(<-s.waiting, <-s.waiting))
		wantAllCells(c, c.DB(s.node))
	})
}
