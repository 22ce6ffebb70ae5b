package proxy

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// newNetwork has one member, "server", whose real port it returns with its front.
func newNetwork(t *testing.T) (n *Network, port net.Listener, front string) {
	t.Parallel()
	n, port = New(0), must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(n.Close)
	t.Cleanup(func() { port.Close() })
	if err := n.Up("server", "127.0.0.1:0", port.Addr().String()); err != nil {
		t.Fatal(err)
	}
	return n, port, n.fronts["server"].listener.Addr().String()
}

func TestARealMemberIsKnownByItsHello(t *testing.T) {
	n, port, addr := newNetwork(t)
	own := must(net.Listen("tcp", "127.0.0.1:0"))
	n.mu.Lock()
	n.fronts["member"] = &front{name: "member", addr: own.Addr().String()}
	n.mu.Unlock()
	ctx, cancel := context.WithCancel(t.Context())
	opened := make(chan error)
	go func() {
		_, err := kv.Open(ctx, kv.Config{Dir: t.TempDir(), Listener: own, Join: []string{addr}})
		opened <- err
	}()
	conn := must(port.Accept())
	defer conn.Close()
	must(conn.Read(make([]byte, 1)))
	var routes []Route
	n.Reset(func(r Route) bool {
		routes = append(routes, r)
		return false
	})
	cancel()
	if err := <-opened; err == nil {
		t.Error("the member joined a cluster that is not there")
	}
	if len(routes) == 0 || routes[0] != (Route{"member", "server"}) {
		t.Errorf("the routes are %v", routes)
	}
}

func TestACutHoldsOneDirectionUntilItHeals(t *testing.T) {
	n, port, addr := newNetwork(t)
	client := must(n.Dialer("client")(t.Context(), "tcp", addr))
	defer client.Close()
	const emptyHello = "PogoKV\x00\x02\x00\x00\x02\x01\x00\x00"
	must(client.Write([]byte(emptyHello)))
	server := must(port.Accept())
	defer server.Close()
	read := func(conn net.Conn, within time.Duration) (string, error) {
		_ = conn.SetReadDeadline(time.Now().Add(within))
		buffer := make([]byte, 100)
		size, err := conn.Read(buffer)
		return string(buffer[:size]), err
	}
	expect := func(conn net.Conn, want string) {
		t.Helper()
		if got, err := read(conn, time.Minute); got != want {
			t.Fatalf("read %q, %v; want %q", got, err, want)
		}
	}
	set := func(w Weather) {
		if err := n.Set(w); err != nil {
			t.Fatal(err)
		}
	}
	expect(server, emptyHello)

	set(Weather{Cut: map[Route]bool{{"client", "server"}: true}})
	must(client.Write([]byte("held")))
	must(server.Write([]byte("free")))
	expect(client, "free")
	if got, err := read(server, 100*time.Millisecond); err == nil {
		t.Fatalf("%q crossed the cut", got)
	}
	const delay = 50 * time.Millisecond
	healed := time.Now()
	set(Weather{Delay: map[Route]time.Duration{{"client", "server"}: delay}})
	if expect(server, "held"); time.Since(healed) < delay {
		t.Error("there was no delay")
	}

	n.Reset(func(Route) bool { return true })
	if _, err := read(client, time.Minute); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("after a reset, a read gives %v", err)
	}
	if set(Weather{Refusing: "server"}); n.fronts["server"].listener != nil {
		t.Error("a refusing member listens")
	}
}

func FuzzPeekHelloConsumesNothing(f *testing.F) {
	f.Add([]byte("PogoKV\x00\x02\x00\x00\x02\x01\x00\x02hi"))
	f.Add([]byte("PogoKV\x00\x02\x00\x00\x02\x01\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		in := bufio.NewReader(bytes.NewReader(data))
		hello, _ := peekHello(in)
		if !bytes.HasPrefix(data, hello) || !bytes.Equal(must(io.ReadAll(in)), data) {
			t.Errorf("peeked %q of %q", hello, data)
		}
	})
}
