package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"
)

const (
	magic = "PogoKV"
	// preambleHead is the part of the preamble that every version has.
	preambleHead = len(magic) + 3
	preambleSize = preambleHead + 2

	// handshakeBudget is how many bytes a peer may send before it is admitted.
	handshakeBudget = 64 << 10
	// lingerTime is how long a refused peer has to read why.
	lingerTime = 500 * time.Millisecond
)

var errForeign = errors.New("the peer does not speak the PogoKV protocol: check the address and port")

func appendPreamble(b []byte, secured bool) []byte {
	b = binary.BigEndian.AppendUint16(append(b, magic...), uint16(NewestVersion))
	var mode byte
	if secured {
		mode = 1
	}
	return binary.BigEndian.AppendUint16(append(b, mode), uint16(OldestVersion))
}

// readPreamble checks the peer's preamble against ours, and returns the versions that the
// peer speaks. It fails at the first wrong byte of the magic, without waiting for the rest.
func readPreamble(r io.Reader, secured bool) (peer versionRange, err error) {
	var b [preambleSize]byte
	for have := 0; have < preambleHead; {
		n, err := io.ReadAtLeast(r, b[have:preambleHead], 1)
		if err != nil {
			return peer, err
		}
		have += n
		if m := min(have, len(magic)); string(b[:m]) != magic[:m] {
			return peer, errForeign
		}
	}
	newest, mode := Version(binary.BigEndian.Uint16(b[len(magic):])), b[preambleHead-1]
	if peer = (versionRange{newest, newest}); newest >= OldestVersion {
		if _, err := io.ReadFull(r, b[preambleHead:]); err != nil {
			return peer, err
		}
		peer.oldest = Version(binary.BigEndian.Uint16(b[preambleHead:]))
	}
	switch err := checkOverlap(peer); {
	case err != nil:
		return peer, err
	case mode > 1:
		return peer, errForeign
	case mode == 1 && !secured:
		return peer, denied("the peer uses a secret and this end has no secret or token")
	case mode == 0 && secured:
		return peer, denied("this end uses a secret or token and the peer has none")
	}
	return peer, nil
}

// A socket is a connection that sends our preamble with its first write, checks
// the peer's before its first read, and limits what a stranger may send.
type socket struct {
	net.Conn
	secured  bool
	unsent   []byte       // Our preamble, until it is written.
	checked  bool         // The peer's preamble was good.
	versions versionRange // The peer's, once checked.
	admitted bool         // The budget no longer applies.
	budget   int
}

func newSocket(c net.Conn, secured bool) *socket {
	return &socket{Conn: WithRawIO(c), secured: secured, unsent: appendPreamble(nil, secured), budget: handshakeBudget}
}

func (s *socket) checkPreamble() error {
	if s.checked {
		return nil
	}
	versions, err := readPreamble(s.Conn, s.secured)
	s.versions, s.checked = versions, err == nil
	return err
}

func (s *socket) Read(p []byte) (int, error) {
	if s.admitted {
		return s.Conn.Read(p)
	}
	if err := s.checkPreamble(); err != nil {
		return 0, err
	}
	if s.budget == 0 {
		return 0, fmt.Errorf("the peer sent more than %d bytes of handshake", handshakeBudget)
	}
	n, err := s.Conn.Read(p[:min(len(p), s.budget)])
	s.budget -= n
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	if s.unsent == nil {
		return s.Conn.Write(p)
	}
	joined := slices.Concat(s.unsent, p)
	s.unsent = nil
	n, err := s.Conn.Write(joined)
	return max(n-preambleSize, 0), err
}

// linger lets the peer read why it was refused. Closing with its bytes unread would
// reset the connection, which can discard what we wrote. All of it is best effort.
func (s *socket) linger() {
	_ = s.SetDeadline(time.Now().Add(lingerTime))
	if s.unsent != nil {
		_, _ = io.WriteString(s, "\r\nThis port speaks the PogoKV protocol, and cannot serve this client.\r\n")
	}
	if half, ok := s.Conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
	_, _ = io.CopyN(io.Discard, s.Conn, int64(s.budget))
}
