package holder

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/lease"
)

// A model is a world in which messages are delayed, connections break, clocks
// run 5% fast or slow, and keepers are replaced without knowing it.
type model struct {
	*world
	random  *rand.Rand
	keeper  *keeper
	opens   time.Duration // By the keeper's clock.
	holders []*node
	conns   []*conn // Old ones too, which may still deliver.
	stalled map[*lane]time.Duration
	served  int
}

var modelKeys = []string{"a", "b", "c"}

func pick[T any](m *model, from []T) T { return from[m.random.IntN(len(from))] }

func (m *model) rate() float64 { return pick(m, []float64{0.95, 1.05}) }

func (m *model) serving() bool { return m.keeper.time() >= m.opens }

func (m *model) elect() {
	m.keeper = m.newKeeper(m.rate())
	m.keeper.ends, m.opens = 0, m.keeper.time()+lease.WaitOut(length)
	for _, n := range m.holders {
		m.dial(n)
	}
}

func (m *model) dial(n *node) {
	if m.conns = append(m.conns, connect(n, m.keeper)); len(m.conns) > 6 {
		m.conns[0].cut()
		m.conns = m.conns[1:]
	}
}

// conn mostly returns the latest connection of some holder.
func (m *model) conn() *conn {
	c := pick(m, m.conns)
	for _, later := range slices.Backward(m.conns) {
		if later.node == c.node && m.random.IntN(300) > 0 {
			return later
		}
	}
	return c
}

func (m *model) step() {
	c, key := m.conn(), pick(m, modelKeys)
	switch roll := m.random.IntN(1000); {
	case roll < 1:
		m.elect()
	case roll < 3:
		m.dial(c.node)
	case roll < 5:
		c.cut()
	case roll < 15:
		m.stalled[pick(m, []*lane{&c.up, &c.down})] = m.now + time.Duration(m.random.Int64N(int64(2*length)))
	case roll < 17:
		c.keeper.grants.RecallAll()
	case roll < 40:
		c.node.Evict(key)
	case roll < 70:
		c.write(key, func() bool { return c.keeper == m.keeper && m.serving() })
	case roll < 100 && m.serving():
		m.keeper.begin(key)
	case roll < 250:
		c.read(key)
	case roll < 350:
		c.renew()
		c.regrant()
	case roll < 450 && m.serving():
		m.keeper.confirm()
	case roll < 700:
		m.now += time.Duration(m.random.Int64N(int64(length / 25)))
	default:
		m.keeper.apply(roll%10 == 0)
	}
	for _, c := range m.conns {
		for _, l := range []*lane{&c.up, &c.down} {
			if m.stalled[l] <= m.now && m.random.IntN(3) == 0 {
				l.step()
			}
		}
	}
}

func (m *model) check(seed uint64) {
	for _, n := range m.holders {
		for _, key := range modelKeys {
			if got := n.peek(key); got != 0 && got != m.versions[key] {
				m.t.Fatalf("seed %d: node %d serves version %d of %s, which is at %d", seed, n.id, got, key, m.versions[key])
			} else if got != 0 {
				m.served++
			}
		}
	}
	m.keeper.grants.Expire(m.keeper.time())
	for _, x := range m.keeper.writes {
		if waited := m.keeper.time() - x.began; !x.cleared && waited > lease.WaitOut(length) {
			m.t.Fatalf("seed %d: a write of %s has waited %v", seed, x.key, waited)
		}
	}
}

func TestNoHolderServesAStaleValueAndNoWriteWaitsPastOneLease(t *testing.T) {
	const seeds, steps = 40, 5000
	served, written := 0, uint64(0)
	for seed := range uint64(seeds) {
		m := &model{world: newWorld(t), random: rand.New(rand.NewPCG(seed, 0)), stalled: map[*lane]time.Duration{}}
		m.holders = []*node{m.newNode(m.rate(), 2), m.newNode(m.rate(), 3), m.newNode(m.rate(), 3)}
		m.elect()
		for range steps {
			m.step()
			m.check(seed)
		}
		m.now += 2 * length
		m.keeper.apply(false)
		for _, key := range modelKeys {
			if copies, busy := m.keeper.grants.Copies(key); copies > 0 || busy || !m.keeper.grants.Empty() {
				t.Fatalf("seed %d: grants are left: %s has %d copies, busy %v", seed, key, copies, busy)
			}
		}
		served, written = served+m.served, written+m.counter
	}
	if served < seeds*steps/4 || written < seeds*steps/100 {
		t.Errorf("only %d reads and %d writes were tried", served, written)
	}
}
