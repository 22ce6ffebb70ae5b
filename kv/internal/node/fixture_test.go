package node

import (
	"context"
	"flag"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "12") // These tests mostly wait. The command line still wins.
	goleak.VerifyTestMain(m)
}

const (
	patience  = 30 * time.Second
	nestCount = 3
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// A rig is a running node, with hooks at its named steps.
type rig struct {
	*Node
	t     *testing.T
	ctx   context.Context
	hooks sync.Map // By step; each is called once.

	interceptor atomic.Pointer[interceptor]
}

// An interceptor takes the node's requests for its own nests, which local would serve.
type interceptor func(local localFunc, q *msg.Request, reply func(msg.Reply))

// intercept is safe while the node's goroutines send requests.
func (r *rig) intercept(i interceptor) { r.interceptor.Store(&i) }

func (r *rig) wrapLocal(local localFunc) localFunc {
	return func(q *msg.Request, reply func(msg.Reply)) {
		if i := r.interceptor.Load(); i != nil {
			(*i)(local, q, reply)
		} else {
			local(q, reply)
		}
	}
}

func start(t *testing.T, o cluster.Options) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	r := &rig{t: t, ctx: ctx}
	o.Logger = slog.New(slog.DiscardHandler)
	o.Hooks = &hooks.Hooks{Point: func(step string) error {
		if hook, ok := r.hooks.LoadAndDelete(step); ok {
			hook.(func())()
		}
		return nil
	}}
	var err error
	r.Node, err = Start(ctx, Options{Cluster: o, wrapLocal: r.wrapLocal})
	must(t, err)
	t.Cleanup(func() { must(t, r.Close()) })
	return r
}

// newMember starts a cluster of one, which listens on l unless that is nil.
func newMember(t *testing.T, l net.Listener) *rig {
	return start(t, cluster.Options{Dir: t.TempDir(), Nests: nestCount, Lease: 400 * time.Millisecond, Listener: l})
}

func newListeningMember(t *testing.T) *rig {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return newMember(t, l)
}

func (r *rig) addrs() []string { return []string{r.Options.Cluster.Listener.Addr().String()} }

// A cable makes connections that a test can break.
type cable struct {
	conns     sync.Map
	unplugged atomic.Bool // No new ones can be made.
}

func (c *cable) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if c.unplugged.Load() {
		return nil, net.ErrClosed
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	s := &strand{Conn: conn}
	c.conns.Store(s, nil)
	return s, nil
}

type strand struct {
	net.Conn
	deaf atomic.Bool
}

func (s *strand) Read(p []byte) (int, error) {
	for {
		if n, err := s.Conn.Read(p); !s.deaf.Load() {
			return n, err
		} else if err != nil {
			return 0, err
		}
	}
}

// deafen loses all that comes back over the present connections.
func (c *cable) deafen() {
	for s := range c.conns.Range {
		s.(*strand).deaf.Store(true)
	}
}

func (c *cable) cut() {
	for conn := range c.conns.Range {
		_ = conn.(net.Conn).Close()
	}
}

func (r *rig) visit(c *cable) *rig {
	return start(r.t, cluster.Options{Visitor: true, Join: r.addrs(), DialContext: c.dial})
}

// keyIn returns a key with a prefix that is at home in nest.
func keyIn(nest ident.Nest, prefix string) string {
	for i := 0; ; i++ {
		if key := prefix + strconv.Itoa(i); ident.Home(key, nestCount) == nest {
			return key
		}
	}
}

func put(key, value string) cell.Op {
	return cell.Op{Action: cell.Put, Key: key, Cell: cell.Cell{Value: []byte(value)}}
}

func (r *rig) write(op cell.Op) {
	r.t.Helper()
	must(r.t, r.Write(r.ctx, []cell.Op{op})[0].Error(op.Key))
}

func (r *rig) wantValue(key, value string) {
	r.t.Helper()
	cells, err := r.Inspect(r.ctx, []string{key}, true)
	if must(r.t, err); string(cells[0].Value) != value {
		r.t.Fatalf("%s is %q, want %q", key, cells[0].Value, value)
	}
}

func (r *rig) ask(q msg.Request) msg.Reply {
	r.t.Helper()
	answers, err := r.AskAll(r.ctx, []msg.Request{q})
	must(r.t, err)
	return answers[0].Reply
}

// step takes one step of an attempt, in place of a coordinator.
func (r *rig) step(nest ident.Nest, c state.Command) []cell.Result {
	r.t.Helper()
	return r.ask(msg.Request{Verb: msg.Propose, Nest: nest, Command: c}).Results
}

// prepare begins an attempt, and prepares op in a nest.
func (r *rig) prepare(anchor, in ident.Nest, op cell.Op) (state.TxnID, cell.Result) {
	r.t.Helper()
	a, ok := r.Nest(anchor).Begin()
	if !ok {
		r.t.Fatal("no attempt can begin")
	}
	return a, r.step(in, state.Command{Step: state.Prepare, Txn: a, Ops: []cell.Op{op}})[0]
}

// decide commits an attempt, and then vanishes as a coordinator might.
func (r *rig) decide(a state.TxnID, other ident.Nest, op cell.Op) {
	r.t.Helper()
	r.step(a.Anchor, state.Command{Step: state.Commit, Txn: a, Others: []ident.Nest{other}, Ops: []cell.Op{op}})
	r.Nest(a.Anchor).End(a)
}

// move carries a cell away from its home.
func (r *rig) move(key string, to ident.Nest) {
	r.t.Helper()
	home := ident.Home(key, nestCount)
	a, left := r.prepare(to, home, cell.Op{Action: cell.Leave, Key: key, To: to})
	r.decide(a, home, cell.Op{Action: cell.Arrive, Key: key, Cell: left.Cell, From: home})
}
