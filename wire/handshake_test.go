package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"reflect"
	"strings"
	"testing"
	"time"
)

// answering listens like another program, which sends reply to its one client.
func answering(t *testing.T, reply string) string {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { l.Close() })
	go func() {
		if c, err := l.Accept(); err == nil {
			defer c.Close()
			_, _ = io.WriteString(c, reply)
			_, _ = io.Copy(io.Discard, c)
		}
	}()
	return l.Addr().String()
}

func wantRefusal(t *testing.T, err error, code uint8, text string) {
	t.Helper()
	if r, ok := errors.AsType[*Refusal](err); !ok || r.Code != code || !strings.Contains(r.Reason, text) || IsRefused(err) {
		t.Fatalf("got %v, want refusal %d that says %q", err, code, text)
	}
}

func TestEachEndLearnsTheOthersHello(t *testing.T) {
	listener, dialler := Hello{Cluster: 7, Node: 1}, Hello{Role: RoleVisitor, Node: 2, Extra: noise(maxExtra)}
	id := must(NodeIdentity(NewSecret()))
	s := listen(t, Options{Hello: says(listener), Identity: id})
	c := s.dial(t, Options{Hello: says(dialler), Identity: id})
	if !reflect.DeepEqual(c.Peer(), listener) || !reflect.DeepEqual(receive(t, s.conns).Peer(), dialler) {
		t.Fatal("a Hello changed on the way")
	}
}

func TestAnotherClusterIsRefusedOnBothEnds(t *testing.T) {
	s := listen(t, Options{Hello: says(Hello{Cluster: 1})})
	_, err := Dial(t.Context(), s.addr, Options{Hello: says(Hello{Cluster: 2})})
	wantRefusal(t, err, CodeCluster, "another cluster")
	s.wantLog(t, "another cluster")
}

func TestAdmitsRefusalReachesThePeer(t *testing.T) {
	strict := Options{Admit: func(Hello) error { return fmt.Errorf("no\x1b: %w", &Refusal{Code: 9, Reason: "removed"}) }}
	_, err := Dial(t.Context(), listen(t, strict).addr, Options{})
	wantRefusal(t, err, 9, "no : removed")

	s := listen(t, Options{})
	_, err = Dial(t.Context(), s.addr, strict)
	wantRefusal(t, err, 9, "removed")
	s.wantLog(t, "removed")
	if len(s.conns) != 0 {
		t.Error("a connection that the dialler refused was accepted")
	}
}

func TestListenerNamesWhatIsWrongAndCarriesOn(t *testing.T) {
	good := string(appendPreamble(nil, false))
	for input, cause := range map[string]string{
		"GET / HTTP/1.1\r\n\r\n":       "does not speak the PogoKV protocol",
		"x":                            "does not speak the PogoKV protocol",
		string(noise(10_000)):          "does not speak the PogoKV protocol",
		magic + "\x00\x09\x00\x00\x08": "protocol versions 8 to 9 and this end version 2",
		magic + "\x00\x01\x00":         "protocol version 1 and this end version 2",
		good + "\x01\xff\xff":          "handshake record",
		good + "\x01\x00\x02\x00\x00":  "malformed hello",
	} {
		s := listen(t, Options{})
		raw := s.rawDial(t)
		must(io.WriteString(raw, input))
		if reply := must(io.ReadAll(raw)); !strings.HasPrefix(string(reply), good) {
			t.Errorf("the reply %q lacks our preamble", reply)
		}
		raw.Close()
		s.wantLog(t, cause)
		wantEcho(t, s.dial(t, Options{}), nil)
	}
}

func TestAPeerIsAcceptedIfItsRangeHasTheClustersVersion(t *testing.T) {
	for cluster, accepted := range map[Version]bool{2: true, 5: true, 6: false} {
		s := listen(t, Options{Version: func() Version { return cluster }})
		raw := s.rawDial(t)
		must(io.WriteString(raw, magic+"\x00\x05\x00\x00\x02")) // Versions 2 to 5.
		if err := writeHello(raw, Hello{}); err != nil {
			t.Fatal(err)
		}
		must(readPreamble(raw, false))
		if _, err := readHello(raw); !accepted {
			wantRefusal(t, err, CodeVersion, "version 6, and a release that speaks versions 2 to 5")
		} else if err != nil {
			t.Errorf("a cluster of version %d: %v", cluster, err)
		}
		raw.Close()
	}
}

func TestDiallerNamesWhatIsWrong(t *testing.T) {
	_, err := Dial(t.Context(), answering(t, magic+"\x00\x09\x00\x00\x09"), Options{})
	wantRefusal(t, err, CodeVersion, "protocol version 9")
	for _, o := range []Options{{}, {Identity: must(NodeIdentity(NewSecret()))}} {
		_, err = Dial(t.Context(), answering(t, "-ERR\r\n"), o)
		wantText(t, err, "does not speak the PogoKV protocol")
	}
	_, err = Dial(t.Context(), answering(t, ""), Options{limits: limited(func(l *limits) { l.handshake = 300 * time.Millisecond })})
	wantText(t, err, "did not finish the PogoKV handshake")

	ctx, cancel := context.WithCancel(t.Context())
	_, err = Dial(ctx, answering(t, ""), Options{Hello: func() Hello { cancel(); return Hello{} }})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled dial gave %v", err)
	}
}

func TestUnansweredConnectIsTriedAgain(t *testing.T) {
	t.Parallel()
	lost := make(chan bool, 1)
	lost <- true
	c := listen(t, Options{}).dial(t, Options{DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
		select {
		case <-lost:
			<-ctx.Done()
		default:
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	}})
	wantEcho(t, c, nil)
}

func TestSilentStrangerIsTimedOut(t *testing.T) {
	s := listen(t, Options{limits: limited(func(l *limits) { l.handshake = 20 * time.Millisecond })})
	must(io.ReadAll(s.rawDial(t)))
	s.wantLog(t, "did not finish")
}

func TestIdleStrangersDoNotKeepAPeerOut(t *testing.T) {
	s := listen(t, Options{limits: limited(func(l *limits) { l.handshakes, l.handshake = 8, time.Hour })})
	first := s.rawDial(t)
	for range 50 {
		s.rawDial(t)
	}
	wantEcho(t, s.dial(t, Options{}), nil)
	must(io.ReadAll(first))
	s.wantLog(t, "waiting to authenticate")
}

func TestStrangerMaySendOnlySoMuch(t *testing.T) {
	near, far := net.Pipe()
	defer near.Close()
	go func() { _, _ = far.Write(append(appendPreamble(nil, true), noise(2*handshakeBudget)...)) }()
	n, err := io.Copy(io.Discard, newSocket(near, true))
	wantText(t, err, "bytes of handshake")
	if n != handshakeBudget {
		t.Errorf("read %d bytes", n)
	}
}

func TestClientsAreLimitedAndLeaveRoomForNodes(t *testing.T) {
	s := listen(t, Options{limits: limited(func(l *limits) { l.conns = 4 })})
	thin := Options{Hello: says(Hello{Role: RoleWriter})}
	var last *Conn
	for range 4 {
		last = s.dial(t, thin)
	}
	_, err := Dial(t.Context(), s.addr, thin)
	wantRefusal(t, err, CodeBusy, "limit of 4 connections")
	s.dial(t, Options{}).Close()
	last.Close()
	eventually(t, "there is room", func() bool {
		c, err := Dial(t.Context(), s.addr, thin)
		if err == nil {
			c.Close()
			c.Wait()
		}
		return err == nil
	})
}

func TestGarbageAfterTheHandshakeClosesOnlyThatConnection(t *testing.T) {
	s := listen(t, Options{})
	other := s.dial(t, Options{})
	h := newHandshake(s.rawDial(t), Options{}.withDefaults(), true)
	check(t, h.within(t.Context(), h.asDialler))
	must(h.rw.Write([]byte("this is not yamux")))
	s.wantLog(t, "protocol violation")
	wantEcho(t, other, nil)
}
