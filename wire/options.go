package wire

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"time"
)

// Kind tells a Handler what a message or stream is. Callers assign the values below 255.
type Kind uint8

// Role is what a peer connects as.
type Role uint8

// Members and visitors are nodes. Writers and readers are thin clients.
const (
	RoleMember Role = iota
	RoleVisitor
	RoleWriter // A thin client that may read and write.
	RoleReader // A thin client that may only read.
)

func (r Role) thin() bool { return r >= RoleWriter }

// Hello is how each end introduces itself.
type Hello struct {
	Role    Role
	Cluster uint64 // Zero means none yet, and matches any.
	Node    uint64
	Extra   []byte // The caller's own, at most 32 KiB.
}

// A Handler receives what peers send.
type Handler interface {
	// Message runs on the connection's reader, in order with reply callbacks,
	// and must not block. An id other than 0 expects one Conn.Reply. The body is
	// never overwritten, but keeping it keeps its whole batch in memory.
	Message(c *Conn, kind Kind, id uint64, body []byte)
	// Stream runs on a goroutine of its own. The stream is closed on return.
	Stream(c *Conn, kind Kind, s *Stream)
	// Closed runs once, after the last Message and reply callback.
	Closed(c *Conn)
}

// Options configure either end of a connection.
type Options struct {
	// Hello introduces this end. Nil sends the zero Hello.
	Hello func() Hello
	// Version returns the version that this end's cluster speaks, which a peer must speak too.
	// If it is nil or returns zero, any version in common will do.
	Version func() Version
	// Admit decides whether an authenticated peer may connect. Its error reaches that peer as a
	// *Refusal, with the code of the *Refusal it wraps, if any. Nil admits all.
	Admit func(Hello) error
	// Handler receives messages and streams. Nil discards them.
	Handler Handler
	// Identity secures the connection. Nil means plain TCP.
	Identity *Identity
	// DialContext makes connections. Nil means a net.Dialer.
	DialContext func(ctx context.Context, network, addr string) (net.Conn, error)
	// Logger hears of peers that are turned away or misbehave. Nil discards.
	Logger *slog.Logger
	// MaxQueue bounds the bytes of requests that wait to be sent over one connection.
	// Replies may take twice as much. Zero means 64 MiB, and the least is MaxMessage and a third.
	MaxQueue int
	// MaxClients bounds the thin clients of a listener. Nodes may have a quarter more
	// connections. Zero means 4,096.
	MaxClients int
	// NewAccount bounds the memory of all thin clients and visitors together. Each of their
	// connections has one account for what it receives, and one for what it sends.
	// evict closes the connection. Nil means no bound.
	NewAccount func(evict func()) Account

	limits *limits
}

// MaxMessage is the longest body of a message or reply.
const MaxMessage = 24 << 20

// limits are the bounds that tests shrink.
type limits struct {
	conns      int // Thin clients of one listener. Nodes may use a quarter more.
	handshakes int // Unauthenticated connections; one more evicts another.
	streams    int // Streams that one end has open; OpenStream waits for one to end.
	calls      int // Calls awaiting a reply; one more is not sent.

	softQueue   int // Queued bytes at which a connection is congested.
	sendQueue   int // Queued bytes past which requests are not sent.
	hardQueue   int // Queued bytes past which a reply closes the connection.
	urgentQueue int // Queued urgent bytes past which no more are sent.

	handshake time.Duration // To connect, and again to finish the handshake.
	keepalive time.Duration // Between signs of life.
	silence   time.Duration // Without a byte from a member, before closing. Other peers get twice as long.
	stall     time.Duration // Without the peer taking a frame, before closing.
}

func defaultLimits() *limits {
	return &limits{
		conns: 4096, handshakes: 256, streams: 256, calls: 1 << 18,
		softQueue: 4 << 20, sendQueue: 64 << 20, hardQueue: 128 << 20, urgentQueue: 1 << 20,
		handshake: 5 * time.Second, keepalive: 500 * time.Millisecond, silence: 2 * time.Second, stall: time.Minute,
	}
}

func (o Options) withDefaults() Options {
	if o.Hello == nil {
		o.Hello = func() Hello { return Hello{} }
	}
	if o.Version == nil {
		o.Version = func() Version { return 0 }
	}
	if o.Admit == nil {
		o.Admit = func(Hello) error { return nil }
	}
	if o.Handler == nil {
		o.Handler = discard{}
	}
	if o.DialContext == nil {
		o.DialContext = new(net.Dialer).DialContext
	}
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	if o.limits == nil {
		o.limits = defaultLimits()
		o.limits.conns = cmp.Or(o.MaxClients, o.limits.conns)
		o.limits.sendQueue = max(cmp.Or(o.MaxQueue, o.limits.sendQueue), MaxMessage+MaxMessage/3)
		o.limits.hardQueue = 2 * o.limits.sendQueue
	}
	return o
}

type discard struct{}

func (discard) Message(*Conn, Kind, uint64, []byte) {}
func (discard) Stream(_ *Conn, _ Kind, s *Stream)   { s.Abort() }
func (discard) Closed(*Conn)                        {}
