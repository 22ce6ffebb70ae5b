package wire

import (
	"encoding/binary"
	"io"
	"slices"
	"time"

	"github.com/klauspost/compress/s2"
)

const (
	frameBatch = 1 + iota
	frameBegin
	framePiece
	frameKeepalive
	frameCredit

	frameCompressed = 0x80
)

const (
	frameHeaderSize = 4
	// maxFrame bounds how long one frame keeps urgent ones waiting.
	maxFrame = 64 << 10
	// minCompressed is the least payload that s2 shrinks by enough to matter.
	minCompressed = 1 << 10

	maxMessageHeader = 2 + 2*binary.MaxVarintLen64
	keepaliveSize    = 25
	creditSize       = 4
)

const (
	verbRequest = iota
	verbReply
	verbNoRoom
)

type message struct {
	verb byte
	kind Kind
	id   uint64
	body []byte
}

// maxSize is at least the length of the message's encoding.
func (m message) maxSize() int { return maxMessageHeader + len(m.body) }

func (m message) appendTo(b []byte) []byte {
	b = binary.AppendUvarint(append(b, m.verb, byte(m.kind)), m.id)
	return append(binary.AppendUvarint(b, uint64(len(m.body))), m.body...)
}

// cutMessage parses the first message of a batch. The body aliases b, with no
// room to grow into its neighbour.
func cutMessage(b []byte) (m message, rest []byte, err error) {
	if len(b) < 2 || b[0] > verbNoRoom {
		return m, nil, violation("malformed message header")
	}
	m.verb, m.kind, b = b[0], Kind(b[1]), b[2:]
	id, n := binary.Uvarint(b)
	if n <= 0 {
		return m, nil, violation("malformed message id")
	}
	m.id, b = id, b[n:]
	size, n := binary.Uvarint(b)
	if n <= 0 || size > uint64(len(b)-n) || size > MaxMessage {
		return m, nil, violation("malformed message length")
	}
	b = b[n:]
	m.body = b[:size:size]
	return m, b[size:], nil
}

// appendFrame adds a frame to b, compressed if that is wanted and pays.
func appendFrame(b []byte, typ byte, payload []byte, compress bool) []byte {
	if compress && len(payload) >= minCompressed {
		b = slices.Grow(b, frameHeaderSize+s2.MaxEncodedLen(len(payload)))
		block := s2.Encode(b[len(b)+frameHeaderSize:cap(b)], payload)
		if len(block) < len(payload)-len(payload)/8 {
			typ, payload = typ|frameCompressed, block
		}
	}
	return append(binary.BigEndian.AppendUint32(b, uint32(typ)<<24|uint32(len(payload))), payload...)
}

// A keepalive is a sign of life that also measures the round trip.
type keepalive struct {
	clock   time.Duration // The sender's, now.
	echo    time.Duration // The clock in the last keepalive it heard; zero if none.
	held    time.Duration // How long ago it heard that.
	resting bool          // The sender needs few keepalives in return.
}

func (t keepalive) appendTo(b []byte) []byte {
	var payload [keepaliveSize]byte
	if t.resting {
		payload[keepaliveSize-1] = 1
	}
	for i, d := range [...]time.Duration{t.clock, t.echo, t.held} {
		binary.BigEndian.PutUint64(payload[8*i:], uint64(d))
	}
	return appendFrame(b, frameKeepalive, payload[:], false)
}

func parseKeepalive(b []byte) keepalive {
	field := func(i int) time.Duration { return time.Duration(binary.BigEndian.Uint64(b[8*i:])) }
	return keepalive{field(0), field(1), field(2), b[keepaliveSize-1] != 0}
}

// A decoder turns frames back into batches, keepalives and credits.
type decoder struct {
	r        io.Reader
	took     func(bytes int) // Told the size of each frame.
	account  Account         // Admits each long message before it is read.
	refuse   func(id uint64) // Told of each call that was not admitted.
	header   [frameHeaderSize]byte
	block    []byte // Reused for compressed payloads.
	long     []byte // What has arrived of a long message.
	total    int    // Its full length; zero between long messages.
	unwanted int    // Bytes still to come of a long message that was not admitted.
}

// next returns a frameBatch, frameKeepalive or frameCredit, in memory that the caller
// owns. A long message comes back as a batch once it is whole.
func (d *decoder) next() (typ byte, payload []byte, err error) {
	for {
		if typ, payload, err = d.frame(); err != nil {
			return 0, nil, err
		}
		switch {
		case typ == frameBatch, typ == frameKeepalive && len(payload) == keepaliveSize, typ == frameCredit && len(payload) == creditSize:
			return typ, payload, nil
		case typ == framePiece && len(payload) > 0 && len(payload) <= d.unwanted:
			if err := d.drop(payload); err != nil {
				return 0, nil, err
			}
		case typ == frameBegin && len(payload) == 4 && d.total == 0:
			total := binary.BigEndian.Uint32(payload)
			if total == 0 || total > MaxMessage+maxMessageHeader {
				return 0, nil, violation("message of %d bytes; the limit is %d", total, MaxMessage)
			}
			if d.total = int(total); !d.account.TryResize(d.total) {
				d.unwanted = d.total
			}
			d.account.AwaitClient()
		case typ == framePiece && d.unwanted == 0 && len(payload) > 0 && len(payload) <= d.total-len(d.long):
			if whole := d.extend(payload); whole != nil {
				return frameBatch, whole, nil
			}
		default:
			return 0, nil, violation("unexpected frame of type %d and %d bytes", typ, len(payload))
		}
	}
}

// extend returns the long message if piece completes it. Memory follows the
// bytes that have arrived, not the length that was announced.
func (d *decoder) extend(piece []byte) (whole []byte) {
	if need := len(d.long) + len(piece); need > cap(d.long) {
		d.long = append(make([]byte, 0, min(8*need, d.total)), d.long...)
	}
	d.account.ClientMoved(len(piece))
	if d.long = append(d.long, piece...); len(d.long) == d.total {
		whole, d.long, d.total = d.long, nil, 0
		d.account.Set(0) // The handler admits what it keeps.
	}
	d.account.AwaitClient()
	return whole
}

// drop discards a piece of a message that was not admitted. Only a call can be refused,
// since the sender of anything else would not learn of the loss.
func (d *decoder) drop(piece []byte) error {
	if d.unwanted == d.total {
		id, n := binary.Uvarint(piece[min(2, len(piece)):])
		if n <= 0 || id == 0 || piece[0] != verbRequest {
			return violation("no memory for a message of %d bytes", d.total)
		}
		d.refuse(id)
	}
	if d.unwanted -= len(piece); d.unwanted == 0 {
		d.total = 0
	}
	return nil
}

func (d *decoder) frame() (typ byte, payload []byte, err error) {
	if _, err := io.ReadFull(d.r, d.header[:]); err != nil {
		return 0, nil, err
	}
	typ, size := d.header[0], int(binary.BigEndian.Uint32(d.header[:])&(1<<24-1))
	if size > maxFrame {
		return 0, nil, violation("frame of %d bytes; the limit is %d", size, maxFrame)
	}
	d.took(frameHeaderSize + size)
	if typ&frameCompressed == 0 {
		payload = make([]byte, size)
		_, err = io.ReadFull(d.r, payload)
		return typ, payload, err
	}
	d.block = slices.Grow(d.block[:0], size)[:size]
	if _, err := io.ReadFull(d.r, d.block); err != nil {
		return 0, nil, err
	}
	if size, err = s2.DecodedLen(d.block); err != nil || size > maxFrame {
		return 0, nil, violation("compressed frame is malformed or longer than %d bytes", maxFrame)
	}
	if payload, err = s2.Decode(nil, d.block); err != nil {
		return 0, nil, violation("compressed frame: %v", err)
	}
	return typ &^ frameCompressed, payload, nil
}
