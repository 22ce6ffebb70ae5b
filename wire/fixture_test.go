package wire

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 30 * time.Second

// What a peer does with each kind.
const (
	kindEcho   Kind = iota // Replies with the body, or copies the stream back.
	kindNote               // Puts the body in notes, or the stream in streams.
	kindIgnore             // Nothing.
	kindBig                // Replies with 256 KiB.
)

// A peer is the Handler and the log of one end.
type peer struct {
	notes   chan []byte
	streams chan *Stream
	conns   chan *Conn
	closed  atomic.Int32

	mu  sync.Mutex
	log bytes.Buffer
}

func newPeer() *peer {
	return &peer{notes: make(chan []byte, 4096), streams: make(chan *Stream, 64), conns: make(chan *Conn, 1024)}
}

func (p *peer) Message(c *Conn, kind Kind, id uint64, body []byte) {
	switch kind {
	case kindEcho:
		c.Reply(id, body)
	case kindNote:
		p.notes <- body
	case kindBig:
		c.Reply(id, make([]byte, 256<<10))
	}
}

func (p *peer) Stream(_ *Conn, kind Kind, s *Stream) {
	switch kind {
	case kindEcho:
		if _, err := io.Copy(s, s); err != nil {
			s.Abort()
		}
	case kindNote:
		p.streams <- s
		select {
		case <-s.ctx.Done():
		case <-s.conn.Context().Done():
		}
	}
}

func (p *peer) Closed(*Conn) { p.closed.Add(1) }

func (p *peer) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.Write(b)
}

func (p *peer) logged() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.String()
}

func (p *peer) wantLog(t *testing.T, text string) {
	t.Helper()
	eventually(t, "the log says "+text, func() bool { return strings.Contains(p.logged(), text) })
}

type testServer struct {
	*peer
	addr string
	stop func()
}

func listen(t testing.TB, o Options) *testServer { return listenAt(t, "127.0.0.1:0", o, nil) }

func listenAt(t testing.TB, addr string, o Options, accepted func(*Conn)) *testServer {
	t.Helper()
	l := must(net.Listen("tcp", addr))
	s := &testServer{peer: newPeer(), addr: l.Addr().String()}
	o.Handler, o.Logger = s.peer, slog.New(slog.NewTextHandler(s.peer, nil))
	if accepted == nil {
		accepted = func(c *Conn) { s.conns <- c }
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- Serve(ctx, l, o, accepted) }()
	s.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("Serve: %v", err)
		}
	})
	t.Cleanup(s.stop)
	return s
}

func (s *testServer) dial(t testing.TB, o Options) *Conn {
	t.Helper()
	c, err := Dial(t.Context(), s.addr, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		c.Close()
		c.Wait()
	})
	return c
}

func (s *testServer) rawDial(t *testing.T) net.Conn {
	c := must(net.Dial("tcp", s.addr))
	t.Cleanup(func() { c.Close() })
	check(t, c.SetDeadline(time.Now().Add(patience)))
	return c
}

// A tap watches and hinders the connections of a dialler.
type tap struct {
	writes    atomic.Int64
	sent      atomic.Int64
	readDelay atomic.Int64 // Before each read of at most 4 KiB.
	deaf      atomic.Bool  // Reads wait.
	mute      atomic.Bool  // Writes wait.
	record    bool

	mu      sync.Mutex
	capture []byte
}

func (p *tap) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	c, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return &tapped{Conn: c, tap: p}, nil
}

func (p *tap) keep(b []byte) {
	if p.record {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.capture = append(p.capture, b...)
	}
}

type tapped struct {
	net.Conn
	tap    *tap
	closed atomic.Bool
}

func (c *tapped) waitWhile(flag *atomic.Bool) {
	for flag.Load() && !c.closed.Load() {
		time.Sleep(time.Millisecond)
	}
}

func (c *tapped) Read(b []byte) (int, error) {
	delay := time.Duration(c.tap.readDelay.Load())
	if delay > 0 {
		b = b[:min(len(b), 4<<10)]
	}
	n, err := c.Conn.Read(b)
	time.Sleep(delay)
	c.waitWhile(&c.tap.deaf)
	c.tap.keep(b[:n])
	return n, err
}

func (c *tapped) Write(b []byte) (int, error) {
	c.waitWhile(&c.tap.mute)
	c.tap.writes.Add(1)
	c.tap.sent.Add(int64(len(b)))
	c.tap.keep(b)
	return c.Conn.Write(b)
}

func (c *tapped) Close() error {
	c.closed.Store(true)
	return c.Conn.Close()
}

func says(h Hello) func() Hello { return func() Hello { return h } }

func limited(change func(*limits)) *limits {
	l := defaultLimits()
	change(l)
	return l
}

// patient returns limits for a link that a test makes deaf or mute, which neither end may take for dead.
func patient() *limits { return limited(func(l *limits) { l.silence = time.Hour }) }

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(b)
	return b
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error that says %q", err, text)
	}
}

func wantEcho(t *testing.T, c *Conn, body []byte) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if reply, err := c.Call(ctx, kindEcho, body); err != nil || !bytes.Equal(reply, body) {
		t.Fatalf("echo of %d bytes: got %d bytes, %v", len(body), len(reply), err)
	}
}

func receive[T any](t *testing.T, ch <-chan T) T {
	t.Helper()
	select {
	case v := <-ch:
		return v
	case <-time.After(patience):
		t.Fatal("nothing arrived")
		panic("unreachable")
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never true: %s", what)
		}
	}
}
