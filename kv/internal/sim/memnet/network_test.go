package memnet

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

const delay = 10 * time.Millisecond

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connected runs test on a connection from host a to host b.
func connected(t *testing.T, test func(t *testing.T, n *Network, a, b net.Conn)) {
	synctest.Test(t, func(t *testing.T) {
		n := New(func(Route) time.Duration { return delay })
		l, err := n.Listen("b", "port")
		must(t, err)
		a, err := n.Dialer("a")(t.Context(), "tcp", "port")
		must(t, err)
		b, err := l.Accept()
		must(t, errors.Join(err, l.Close()))
		test(t, n, a, b)
	})
}

func send(t *testing.T, c net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(c, text)
	must(t, err)
}

func wantRead(t *testing.T, c net.Conn, want string, wantErr error) {
	t.Helper()
	must(t, c.SetReadDeadline(time.Now().Add(time.Minute)))
	buf := make([]byte, 100)
	if n, err := c.Read(buf); string(buf[:n]) != want || !errors.Is(err, wantErr) {
		t.Fatalf("read %q, %v; want %q, %v", buf[:n], err, want, wantErr)
	}
}

func TestBytesAndThenTheCloseArriveAfterTheDelay(t *testing.T) {
	connected(t, func(t *testing.T, _ *Network, a, b net.Conn) {
		start := time.Now()
		send(t, a, "hello")
		must(t, a.Close())
		wantRead(t, b, "hello", nil)
		if wantRead(t, b, "", io.EOF); time.Since(start) != delay {
			t.Errorf("that took %v", time.Since(start))
		}
	})
}

func TestOneWayCutHoldsBytesUpUntilItIsMended(t *testing.T) {
	connected(t, func(t *testing.T, n *Network, a, b net.Conn) {
		mend := n.Impair(func(r Route) bool { return r.From == "a" }, Condition{Cut: true})
		send(t, a, "there")
		send(t, b, "back")
		wantRead(t, a, "back", nil)
		wantRead(t, b, "", os.ErrDeadlineExceeded)
		time.AfterFunc(time.Second, mend)
		wantRead(t, b, "there", nil)
	})
}

func TestResetLosesWhatIsUnderWayAndAClosedPortRefuses(t *testing.T) {
	connected(t, func(t *testing.T, n *Network, a, b net.Conn) {
		send(t, a, "lost")
		n.Reset(func(r Route) bool { return r.From == "a" })
		wantRead(t, a, "", syscall.ECONNRESET)
		wantRead(t, b, "", io.EOF)
		if _, err := n.Dialer("a")(t.Context(), "tcp", "port"); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("the dial gave %v", err)
		}
	})
}
