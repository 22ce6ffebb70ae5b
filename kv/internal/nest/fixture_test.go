package nest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/internal/balance/ants"
	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/clock"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/lease/hot"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/replica"
	"github.com/pogokv/pogokv/placement"
)

const (
	patience = 30 * time.Second
	// No test outlasts a long lease, so whatever happens under one has waited for none.
	longLease  = time.Hour
	shortLease = 500 * time.Millisecond
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// A cluster is the replicas of one nest, on real files, joined by a network in memory.
type cluster struct {
	t       *testing.T
	members []*member
}

type member struct {
	*cluster
	env      *Env
	dir      string
	store    *store.Store
	host     atomic.Pointer[replica.Host]
	isolated atomic.Bool
	disk     chan struct{} // While it is full, the log is not synced.
	won      atomic.Int64  // When it last became leader, by its clock.
	chased   sync.Map      // The attempts that it has inquired about, or been finishing.
}

// A witness notes when its nest wins an election.
type witness struct {
	*Nest
	member *member
}

func (w witness) Lead(term uint64) {
	w.member.won.Store(int64(w.env.Clock.Now().Mono))
	w.Nest.Lead(term)
}

// newCluster starts n members, and returns the one that serves.
func newCluster(t *testing.T, n int, lease time.Duration) *member {
	c := &cluster{t: t}
	var voters []ident.Node
	for i := range n {
		m := &member{cluster: c, dir: t.TempDir(), disk: make(chan struct{}, 1)}
		m.env = &Env{
			Members: func() int { return 3 },
			Self:    ident.Node(i + 1), Nests: 1, Lease: lease, Clock: clock.New(0), Ants: ants.New(placement.Params{}, false),
			Reads:      NewReadPool(),
			LowOnSpace: func() bool { return false },
			Member:     func(ident.Node) Member { return Member{} },
			Inquire:    func(_ ident.Nest, a state.TxnID) { m.chased.Store(a, true) },
			Catalog:    func() *change.Catalog { return new(change.Catalog) },
			Finish:     func(a state.TxnID, _ uint64, _ []ident.Nest) { m.chased.Store(a, true) },
		}
		t.Cleanup(m.env.Reads.Close)
		c.members, voters = append(c.members, m), append(voters, m.env.Self)
	}
	for _, m := range slices.Backward(c.members) {
		m.openStore()
		must(t, replica.Found(m.store, m.env.Self, []replica.Founding{{Voters: voters}}))
		m.start()
		t.Cleanup(m.crash)
	}
	return c.keeper()
}

func (m *member) fatal(err error) { m.t.Errorf("member %d stopped: %v", m.env.Self, err) }

func (m *member) openStore() {
	var err error
	m.store, err = store.Open(store.Options{Dir: m.dir, Fatal: m.fatal})
	must(m.t, err)
}

func (m *member) start() {
	m.env.KeeperCache = hot.New(m.env.Clock, 0)
	h, err := replica.Open(replica.Options{
		Dir: m.dir, Self: m.env.Self, Store: m.store, Transport: m, Fatal: m.fatal, OldDirectory: m.fatal,
		NewMachine: func(g *replica.Group) replica.Machine { return witness{New(m.env, g), m} },
		Hooks: &hooks.Hooks{Point: func(name string) error {
			if name == "log/before-write" {
				m.stall()()
			}
			return nil
		}},
	})
	must(m.t, err)
	m.host.Store(h)
}

// stall stops the member's log until the result is called.
func (m *member) stall() (release func()) {
	m.disk <- struct{}{}
	return sync.OnceFunc(func() { <-m.disk })
}

func (m *member) crash() {
	if h := m.host.Swap(nil); h != nil {
		h.Abort()
		m.store.Abort()
	}
}

func (m *member) restart() {
	m.crash()
	m.openStore()
	m.start()
}

func (m *member) Send(to ident.Node, body []byte, _ bool) bool {
	peer := m.members[to-1]
	h := peer.host.Load()
	if h == nil || m.isolated.Load() || peer.isolated.Load() {
		return false
	}
	h.Receive(m.env.Self, bytes.Clone(body))
	return true
}

func (m *member) OpenStream(context.Context, ident.Node) (io.ReadWriteCloser, error) {
	return nil, errors.ErrUnsupported
}

func (m *member) group() *replica.Group { return m.host.Load().Group(0) }

func (m *member) nest() *Nest {
	return m.group().Machine().(witness).Nest
}

// is reports whether the member has a keeper of which holds is true.
func (m *member) is(holds func(*keeper) bool) bool {
	n := m.nest()
	n.mu.Lock()
	defer n.unlock()
	return n.keeper != nil && holds(n.keeper)
}

func (m *member) until(what string, holds func(*keeper) bool) {
	m.t.Helper()
	eventually(m.t, what, func() bool { return m.is(holds) })
}

func (m *member) sinceWinning() time.Duration {
	return m.env.Clock.Now().Mono - time.Duration(m.won.Load())
}

// keeper waits for a member that serves under a lease, and is not isolated.
func (c *cluster) keeper() (found *member) {
	c.t.Helper()
	eventually(c.t, "a keeper serves", func() bool {
		return slices.ContainsFunc(c.members, func(m *member) bool {
			found = m
			return !m.isolated.Load() && m.is(func(k *keeper) bool { return k.serving() && k.rounds.lease.Left(k.now()) > 0 })
		})
	})
	return found
}

// handOver starts a planned handover, and returns a wait for its end.
func (m *member) handOver() (wait func()) {
	ctx, cancel := context.WithTimeout(m.t.Context(), patience)
	ended, g := make(chan error, 1), m.group()
	go func() {
		defer cancel()
		ended <- g.HandOver(ctx, 0)
	}()
	return func() { must(m.t, <-ended) }
}
