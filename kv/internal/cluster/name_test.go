package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
)

// behindOneName makes empty nodes that all join svc.test. Each sees only its own
// address under that name until published is set, and then its own first.
func behindOneName(w *world, count, expect int, published *atomic.Bool) (nodes []*node) {
	var ips []string
	for i := range count {
		ips = append(ips, fmt.Sprint("192.0.2.", i+1))
		n := w.add(ips[i]+":7400", "svc.test:7400")
		n.opts.Expect = expect
		n.opts.LookupHost = func(context.Context, string) ([]string, error) {
			if !published.Load() {
				return ips[i : i+1], nil
			}
			return slices.Concat(ips[i:], ips[:i]), nil
		}
		nodes = append(nodes, n)
	}
	return nodes
}

func TestNodesBehindOneNameFoundOneClusterOnceAllAreExpected(t *testing.T) {
	w := newWorld(t)
	var published atomic.Bool
	nodes := behindOneName(w, 3, 3, &published)
	time.AfterFunc(loneWait*3/2, func() { published.Store(true) })
	w.start(nodes...)
	for _, n := range nodes {
		if n.Settings() != nodes[0].Settings() {
			t.Fatalf("%s founded a cluster of its own", n.addr)
		}
	}
	w.write("x")

	// Joining takes no count, and goes through any address of the name.
	nodes[0].kill()
	nodes[0].wipe()
	nodes[0].opts.Expect = 0
	v := w.visitor("svc.test:7400")
	v.opts.LookupHost = nodes[0].opts.LookupHost
	w.start(v)
	w.start(nodes[0])
	w.wantFloor(3, "x")
}

func TestNodesBehindOneNameWaitWithoutExpect(t *testing.T) {
	for _, all := range []bool{false, true} {
		t.Run(fmt.Sprint("published ", all), func(t *testing.T) {
			w := newWorld(t)
			var published atomic.Bool
			published.Store(all)
			ctx := w.briefly(2 * loneWait)
			w.must(together(behindOneName(w, 3, 0, &published), func(n *node) error {
				if err := n.open(ctx); !errors.Is(err, fault.ErrUnavailable) || !strings.Contains(err.Error(), "--expect N") {
					return errors.Join(errors.New(n.addr+" did not wait for --expect"), err)
				}
				return nil
			}))
		})
	}
}

func TestFoundersNeedDifferentAddresses(t *testing.T) {
	_, err := firstRoster([]registry.Member{{ID: 1, Name: "a", Addr: "svc.test:1"}, {ID: 2, Name: "b", Addr: "svc.test:1"}}, 0)
	if !errors.Is(err, fault.ErrInvalid) {
		t.Fatal(err)
	}
}

func TestWhoMayFound(t *testing.T) {
	const silent, member = 0, 99
	type list = map[string]map[string]ident.Node // By entry and address: who answers there. This node is 1.
	for name, c := range map[string]struct {
		list     list
		expect   int
		founders int
	}{
		"a name for each node":       {list{"a:1": {"10.0.0.1:1": 1}, "b:1": {"10.0.0.2:1": 2}}, 0, 2},
		"of which one is unknown":    {list{"a:1": {"10.0.0.1:1": 1}, "b:1": {}}, 0, 0},
		"with an unused IPv6":        {list{"a:1": {"10.0.0.1:1": 1, "[fd00::1]:1": silent}, "b:1": {"10.0.0.2:1": 2}}, 0, 2},
		"with two ways to one node":  {list{"a:1": {"10.0.0.1:1": 1, "10.1.0.1:1": 1}, "b:1": {"10.0.0.2:1": 2}}, 0, 2},
		"alone by address":           {list{"10.0.0.1:1": {"10.0.0.1:1": 1}}, 0, 1},
		"alone by localhost":         {list{"localhost:1": {"localhost:1": 1}}, 0, 1},
		"alone by name":              {list{"a:1": {"10.0.0.1:1": 1}}, 0, 0},
		"alone by name, as expected": {list{"a:1": {"10.0.0.1:1": 1}}, 1, 1},
		"a node in each family":      {list{"s:1": {"10.0.0.1:1": 1, "[fd00::2]:1": 2}}, 0, 0},
		"fewer than expected":        {list{"s:1": {"10.0.0.1:1": 1, "10.0.0.2:1": 2}}, 3, 0},
		"one node counted twice":     {list{"s:1": {"10.0.0.1:1": 1, "10.0.0.2:1": 1}}, 2, 0},
		"more than expected":         {list{"s:1": {"10.0.0.1:1": 1, "10.0.0.2:1": 2}}, 1, 2},
		"enough, but one is silent":  {list{"s:1": {"10.0.0.1:1": 1, "10.0.0.2:1": silent}}, 1, 0},
		"enough, but one is in use":  {list{"s:1": {"10.0.0.1:1": 1, "[fd00::2]:1": member}}, 1, 0},
		"enough, without this node":  {list{"s:1": {"10.0.0.2:1": 2}}, 1, 0},
	} {
		found := newCandidates(1, slices.Collect(maps.Keys(c.list)), c.expect)
		for entry, nodes := range c.list {
			found.setAddrs(resolved{entry: entry, addrs: slices.Collect(maps.Keys(nodes))})
			for addr, id := range nodes {
				if id == member {
					found.note(addr, probeReply{Roster: &registry.Roster{}}, nil)
				} else if id != silent {
					found.note(addr, probeReply{Member: registry.Member{ID: id}}, nil)
				}
			}
		}
		if got, _ := found.founders(); len(got) != c.founders {
			t.Errorf("%s: %d founders, want %d: %s", name, len(got), c.founders, found.awaited())
		}
	}
}
