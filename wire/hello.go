package wire

import (
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"unicode"
)

// The records of the handshake.
const (
	recordHello = 1 + iota
	recordRefusal
	recordConsent
)

const (
	helloSize = 17 // Without Extra.
	maxExtra  = 32 << 10
	maxReason = 2 << 10
)

func writeRecord(w io.Writer, typ byte, payload []byte) error {
	b := binary.BigEndian.AppendUint16([]byte{typ}, uint16(len(payload)))
	_, err := w.Write(append(b, payload...))
	return err
}

// readRecord returns the payload of a record of the wanted type, or the peer's
// *Refusal.
func readRecord(r io.Reader, want byte) ([]byte, error) {
	var head [3]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return nil, err
	}
	typ, size := head[0], int(binary.BigEndian.Uint16(head[1:]))
	if typ != want && (typ != recordRefusal || size == 0) || size > helloSize+maxExtra {
		return nil, violation("handshake record of type %d and %d bytes", typ, size)
	}
	payload := make([]byte, size)
	if _, err := io.ReadFull(r, payload); err != nil {
		return nil, err
	}
	if typ == recordRefusal {
		return nil, &Refusal{Code: payload[0], Reason: printable(string(payload[1:]))}
	}
	return payload, nil
}

// printable keeps a peer's text from steering the terminal that shows it.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, s)
}

func writeHello(w io.Writer, h Hello) error {
	if len(h.Extra) > maxExtra {
		return fmt.Errorf("Hello.Extra has %d bytes; the limit is %d", len(h.Extra), maxExtra)
	}
	b := binary.BigEndian.AppendUint64([]byte{byte(h.Role)}, h.Cluster)
	b = binary.BigEndian.AppendUint64(b, h.Node)
	return writeRecord(w, recordHello, append(b, h.Extra...))
}

func readHello(r io.Reader) (Hello, error) {
	b, err := readRecord(r, recordHello)
	if err != nil {
		return Hello{}, err
	}
	if len(b) < helloSize || Role(b[0]) > RoleReader {
		return Hello{}, violation("malformed hello")
	}
	h := Hello{Role: Role(b[0]), Cluster: binary.BigEndian.Uint64(b[1:]), Node: binary.BigEndian.Uint64(b[9:])}
	if len(b) > helloSize {
		h.Extra = b[helloSize:]
	}
	return h, nil
}

// refuse tells the peer of cause if it still listens, and returns cause.
func refuse(w io.Writer, cause error) error {
	r := refusalFor(cause)
	_ = writeRecord(w, recordRefusal, append([]byte{r.Code}, r.Reason[:min(len(r.Reason), maxReason)]...))
	return cause
}
