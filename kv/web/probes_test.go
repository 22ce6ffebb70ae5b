package web

import (
	"net/http"
	"testing"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
)

func TestANodeIsReadyThoughSomeNestsHaveNoQuorum(t *testing.T) {
	t.Parallel()
	c := kvtest.New(t, kvtest.Options{Nodes: 3, Config: func(_ int, c *kv.Config) { c.Nests, c.Floor = 3, 2 }})
	p := servePort(t, c.DB(0), Options{})
	eventually(t, "strict readiness", func() bool { return p.do("GET /readyz?strict", "").StatusCode == http.StatusOK })
	p.want(400, "GET /readyz?strict=maybe", "")

	// With a floor of 2, a nest stops when either of its voters does.
	victim := 0
	eventually(t, "another member to vote in a nest", func() bool {
		status := must(c.DB(0).Status(t.Context()))
		for _, n := range status.Nodes {
			for i := 1; i < 3; i++ {
				if n.Addr == c.DB(i).Addr() && n.Keeps > 0 {
					victim = i
				}
			}
		}
		return victim != 0 && status.BelowFloor == 0
	})
	c.Kill(victim)
	eventually(t, "the strict test to fail", func() bool { return p.do("GET /readyz?strict", "").StatusCode == http.StatusServiceUnavailable })
	eventually(t, "readiness", func() bool { return p.do("GET /readyz", "").StatusCode == http.StatusOK })
}

func TestOnlyANodeThatMayBeOnTheSmallerSideIsNotReady(t *testing.T) {
	for _, c := range []struct {
		up, down, keeps int // keeps counts the nests, of 16, that have a keeper that is up.
		want            bool
	}{
		{1, 0, 16, true}, {3, 2, 12, true}, {2, 1, 0, true}, {2, 2, 3, true}, {2, 3, 8, true},
		{1, 2, 0, false}, {1, 1, 0, false}, {2, 3, 4, false},
	} {
		s := kv.Status{Nests: 16}
		for i := range c.up + c.down {
			if s.Nodes = append(s.Nodes, kv.NodeStatus{State: kv.NodeUp}); i >= c.up {
				s.Nodes[i].State = kv.NodeDown
			}
		}
		s.Nodes[0].Keeps = c.keeps
		if got := asGoodAsAny(s); got != c.want {
			t.Errorf("%+v gave %v", c, got)
		}
	}
}
