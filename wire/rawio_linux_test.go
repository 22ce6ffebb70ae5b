package wire

import (
	"bytes"
	"io"
	"net"
	"sync"
	"testing"
)

func TestTCPConnectionsUseRawCallsInEveryBuild(t *testing.T) {
	s := listen(t, Options{})
	for _, c := range []*Conn{s.dial(t, Options{}), receive(t, s.conns)} {
		conn := c.transport.socket.(*socket).Conn
		if _, ok := conn.(*rawConn); !ok {
			t.Errorf("the socket is a %T", conn)
		}
	}
}

// Only the socket orders the two uses of sent, so the race detector must have been told.
func TestRawReadComesAfterTheWrite(t *testing.T) {
	l, err := net.Listen("tcp", anyPort)
	check(t, err)
	defer l.Close()
	near, err := net.Dial("tcp", l.Addr().String())
	check(t, err)
	defer near.Close()
	far, err := l.Accept()
	check(t, err)
	defer far.Close()

	sent, large := 0, bytes.Repeat([]byte("0123456789"), 1<<20) // More than the socket holds.
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		sent = len(large)
		if _, err := WithRawIO(near).Write(large); err != nil {
			t.Error(err)
		}
	})
	got := make([]byte, len(large))
	if n, err := io.ReadFull(WithRawIO(far), got); err != nil || n != sent || !bytes.Equal(got, large) {
		t.Errorf("read %d of %d bytes, %v", n, sent, err)
	}
}
