package kv_test

import (
	"net"
	"net/netip"
	"testing"

	"github.com/pogokv/pogokv/kv"
)

// A disguised listener is on loopback, but says that it has another address.
type disguised struct {
	net.Listener
	addr net.Addr
}

func (l disguised) Addr() net.Addr { return l.addr }

func listenAs(t *testing.T, addr net.Addr) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return disguised{l, addr}
}

type overlayAddr string

func (overlayAddr) Network() string  { return "overlay" }
func (a overlayAddr) String() string { return string(a) }

func TestListenerThatIsNotKnownToBeLocalNeedsASecret(t *testing.T) {
	t.Parallel()
	overlay := overlayAddr("db.example:7400")
	for name, c := range map[string]struct {
		addr    net.Addr
		config  kv.Config
		refused bool
	}{
		"an unknown network": {addr: overlay, refused: true},
		"with a secret":      {addr: overlay, config: kv.Config{Secret: kv.NewSecret()}},
		"allowed":            {addr: overlay, config: kv.Config{Insecure: true}},
		"a Unix socket":      {addr: &net.UnixAddr{Net: "unix", Name: "kv.sock"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.config.Dir, c.config.Nests, c.config.Listener = t.TempDir(), 1, listenAs(t, c.addr)
			db, err := kv.Open(t.Context(), c.config)
			if err == nil {
				must(t, db.Close())
			}
			if c.refused {
				wantErrSaying(t, err, kv.ErrInvalid, "secret")
			} else {
				must(t, err)
			}
		})
	}
}

func TestAddressThatNobodyCouldDialIsNotAdvertised(t *testing.T) {
	t.Parallel()
	for _, addr := range []string{"0.0.0.0:7400", "[::]:7400", ":7400", "[::ffff:0.0.0.0]:7400", "127.0.0.1:0"} {
		db, err := kv.Open(t.Context(), kv.Config{Dir: t.TempDir(), Listen: "127.0.0.1:0", Advertise: addr})
		if err == nil {
			must(t, db.Close())
		}
		wantErrSaying(t, err, kv.ErrInvalid, addr)
	}
}

func TestNodeOnAllInterfacesAdvertisesOneOfThem(t *testing.T) {
	t.Parallel()
	everywhere := listenAs(t, &net.TCPAddr{IP: net.IPv6unspecified, Port: 7400})
	db, err := kv.Open(t.Context(), kv.Config{Dir: t.TempDir(), Nests: 1, Listener: everywhere, Insecure: true})
	must(t, err)
	defer func() { must(t, db.Close()) }()
	addr, err := netip.ParseAddrPort(db.Addr())
	if err != nil || addr.Addr().IsUnspecified() || addr.Port() != 7400 || statusFrom(t, db).Nodes[0].Addr != db.Addr() {
		t.Fatalf("the node advertises %q", db.Addr())
	}
}
