package replica

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

func TestReplicasAgreeAfterMixedFaults(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				k := small
				c := newCluster(t, 4, 3, 1, k)
				random := rand.New(rand.NewPCG(seed, 0))
				voters, spare := slices.Clone(c.nodes[:3]), c.nodes[3]
				for step := range 12 {
					for i := range 5 {
						c.leader(0).propose(0, fmt.Sprint("in flight", step, i, "=", strings.Repeat("v", 1500)))
					}
					i := random.IntN(3)
					switch n := voters[i]; random.IntN(6) {
					case 0:
						n.kill()
						c.write(8, 1500)
						n.start()
					case 1:
						for _, n := range c.nodes {
							n.crash()
						}
						for _, n := range c.nodes {
							n.start()
						}
					case 2:
						c.onLeader(func(g *Group) error { return g.HandOver(c.ctx, n.id) })
					case 3:
						n.with(0, func(m *machine) { m.g.Damaged(fault.ErrCorrupt) })
						c.write(2, 1500)
						eventually(t, "it is repaired", func() bool { return !n.status().Damaged })
					case 4:
						c.swap(c.addLearner(spare), n.status().Self)
						voters[i], spare = spare, n
					case 5:
						n.close()
						n.start()
					}
					c.write(2, 1500)
				}
				c.wantAll(voters...)
			})
		})
	}
}
