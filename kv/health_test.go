package kv_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/sim/memnet"
	"github.com/pogokv/pogokv/kv/kvtest"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

func oneNestCluster(t *testing.T, nodes int, configure func(i int, c *kv.Config)) *kvtest.Cluster {
	return kvtest.New(t, kvtest.Options{Nodes: nodes, Config: func(i int, c *kv.Config) {
		if c.Nests = 1; configure != nil {
			configure(i, c)
		}
	}})
}

func awaitProblem(t *testing.T, db *kv.DB, text string) (s kv.Status) {
	t.Helper()
	eventually(t, func() error {
		s = statusFrom(t, db)
		return unless(mentions(s.Problems, text), s.Problems)
	})
	return s
}

func wantNoMention(t *testing.T, problems []string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if mentions(problems, text) {
			t.Fatalf("a problem mentions %q: %q", text, problems)
		}
	}
}

func TestMembersThatCannotReachEachOtherAreInEveryStatus(t *testing.T) {
	story.Run(t, story.Options{Nodes: 3}, func(c *story.Cluster) {
		// The cut comes after the start, since a member is ready only once it reaches every keeper.
		visitor := c.Visitor("visitor")
		between := func(r memnet.Route) bool { return r.From+r.To == "n2n3" || r.From+r.To == "n3n2" }
		c.Network.Impair(between, memnet.Condition{Refused: true})
		c.Network.Reset(between)
		c.Advance(5 * time.Second)
		for _, db := range append(c.Running(), visitor) {
			s := awaitProblem(c.T, db, "n2 and n3 cannot reach each other")
			wantNoMention(c.T, s.Problems, "is down", "kv node remove", "kv recover")
		}
	})
}

func TestStatusNamesAZoneWhoseLossWouldStopTheCluster(t *testing.T) {
	t.Parallel()
	c := oneNestCluster(t, 3, func(i int, c *kv.Config) { c.Zone = []string{"z1", "z1", "z2", "z3"}[i] })
	s := awaitProblem(t, c.DB(2), "Losing zone z1")
	if !strings.Contains(s.Outlook, "any one member, but not of zone z1") {
		t.Errorf("it survives %q", s.Outlook)
	}
	_, err := c.Add(t.Context()) // As the problem advises.
	must(t, err)
	awaitHealthy(t, c.DB(2), 4, 3)
	if s := statusFrom(t, c.DB(2)); !strings.Contains(s.Outlook, "any one zone") {
		t.Errorf("it survives %q", s.Outlook)
	}
}

func TestAdviceForADeadMemberOfThreeWorks(t *testing.T) {
	t.Parallel()
	c := oneNestCluster(t, 3, nil)
	c.Kill(2)
	s := awaitProblem(t, c.DB(0), "n3 is down")
	wantNoMention(t, s.Problems, "kv node remove")
	wantMention(t, s.Problems, "an empty directory", "--name n3")
	must(t, os.RemoveAll(c.Dir(2)))
	must(t, c.Restart(t.Context(), 2))
	awaitHealthy(t, c.DB(0), 3, 3)
}

func TestAdviceForADeadMemberOfTwoWorks(t *testing.T) {
	t.Parallel()
	c := oneNestCluster(t, 2, nil)
	put(t, c.DB(0), "k", "v")
	c.Kill(1)
	s := awaitProblem(t, c.DB(0), "n2 is down")
	wantNoMention(t, s.Problems, "kv node remove", "kv floor", "--join")
	wantMention(t, s.Problems, "kv recover --force")
	must(t, c.Stop(0))
	_, err := kv.Recover(t.Context(), []string{c.Dir(0)})
	must(t, err)
	must(t, c.Restart(t.Context(), 0))
	wantValue(t, c.DB(0), "k", "v")
}

func TestVisitorSaysThatItsAddressLeadsToAnotherCluster(t *testing.T) {
	t.Parallel()
	c := oneNestCluster(t, 1, nil)
	visitor, err := c.Visit(t.Context(), 0)
	must(t, err)
	old := statusFrom(t, visitor).Cluster
	must(t, c.Stop(0))
	must(t, os.RemoveAll(c.Dir(0)))
	must(t, c.Restart(t.Context(), 0))
	if s := awaitProblem(t, visitor, "another cluster"); s.Cluster != old {
		t.Fatalf("the visitor has moved from cluster %s to %s", old, s.Cluster)
	}
	_, err = visitor.Get(within(t, 200*time.Millisecond), "k")
	wantErrSaying(t, err, kv.ErrUnavailable, "another cluster")
}
