package replica

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/vfs"
)

// A stream carries one snapshot:
//
//	opener     a request, which offers a snapshot or asks for one
//	other end  an answer, one byte; unless it is proceed, that is all
//	sender     the image, in pieces, each behind its length in four bytes
//	sender     the length endOfImage
//	receiver   for an offer, the answer installed
//
// An empty piece shows that the sender is still making the image.
const (
	pieceBytes = 64 << 10
	endOfImage = 1<<32 - 1
	// streamIdleTimeout is how long a stream may carry nothing before it is closed.
	streamIdleTimeout = 20 * time.Second
	keepAliveEvery    = time.Second
	// maxSpoolMemory is how much of an image a spool keeps in memory. The rest goes to a file.
	maxSpoolMemory = 1 << 20
)

// An answer is the one byte by which the other end takes or declines a request.
type answer byte

const (
	proceed answer = iota + 1
	installed
	busy
	refused
	damagedToo // The answer to a fetch, from a replica that has no sound table either.
)

// A request opens a stream.
type request struct {
	Version  uint8
	Fetch    bool // The opener's table is damaged, and it asks for the other end's.
	Nest     ident.Nest
	From, To ID
	Term     uint64
	Index    uint64 // An offered snapshot has applied at least this entry, and a fetched one must have.
}

// A stream closes itself when its context ends, or after streamIdleTimeout with no progress.
type stream struct {
	conn     io.ReadWriteCloser
	watchdog *time.Timer
	unwatch  func() bool
	left     uint32 // Unread in the current piece.
}

func newStream(ctx context.Context, conn io.ReadWriteCloser) *stream {
	abort := func() { _ = conn.Close() }
	return &stream{conn: conn, watchdog: time.AfterFunc(streamIdleTimeout, abort), unwatch: context.AfterFunc(ctx, abort)}
}

func (s *stream) close() {
	s.watchdog.Stop()
	s.unwatch()
	_ = s.conn.Close() // Both ends know from the answers how it went.
}

// open starts a stream, and returns the other end's answer.
func (h *Host) open(ctx context.Context, req request) (*stream, answer, error) {
	conn, err := h.o.Transport.OpenStream(ctx, req.To.Node())
	if err != nil {
		return nil, 0, err
	}
	s := newStream(ctx, conn)
	req.Version = messageVersion
	var a answer
	if err = binary.Write(conn, binary.LittleEndian, req); err == nil {
		a, err = s.readAnswer()
	}
	if err != nil {
		s.close()
		return nil, 0, err
	}
	return s, a, nil
}

func (s *stream) answer(a answer) error {
	_, err := s.conn.Write([]byte{byte(a)})
	return err
}

func (s *stream) readAnswer() (answer, error) {
	var b [1]byte
	_, err := io.ReadFull(s.conn, b[:])
	return answer(b[0]), err
}

// writePiece sends piece, whose first four bytes are room for length.
func (s *stream) writePiece(piece []byte, length uint32) error {
	s.watchdog.Reset(streamIdleTimeout)
	binary.LittleEndian.PutUint32(piece, length)
	_, err := s.conn.Write(piece)
	return err
}

func (s *stream) writeImage(image io.Reader) error {
	piece := make([]byte, pieceBytes)
	for {
		n, err := image.Read(piece[4:])
		if n == 0 && errors.Is(err, io.EOF) {
			return s.writePiece(piece[:4], endOfImage)
		}
		if n > 0 {
			err = s.writePiece(piece[:4+n], uint32(n))
		}
		if err != nil {
			return err
		}
	}
}

// Read returns the image, and io.EOF only at its proper end.
func (s *stream) Read(p []byte) (n int, err error) {
	for s.left == 0 && err == nil {
		s.watchdog.Reset(streamIdleTimeout)
		err = binary.Read(s.conn, binary.LittleEndian, &s.left)
	}
	switch {
	case err != nil:
	case s.left == endOfImage:
		return 0, io.EOF
	case s.left > pieceBytes:
		return 0, codec.ErrMalformed
	default:
		n, err = s.conn.Read(p[:min(len(p), int(s.left))])
		s.left -= uint32(n)
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// A spool takes a whole image before any of it is sent. The view of the table can then be
// closed, so a slow link does not keep the store's pages from being reused. While it fills,
// the spool sends empty pieces, which keep its stream from timing out.
type spool struct {
	ctx       context.Context
	dir       string
	stream    *stream
	alive     time.Time
	memory    bytes.Buffer // The start of the image.
	file      *os.File     // The rest, if any.
	fileBytes int64
}

func (s *spool) Write(p []byte) (n int, err error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	if time.Since(s.alive) > keepAliveEvery {
		s.alive = time.Now()
		if err := s.stream.writePiece(make([]byte, 4), 0); err != nil {
			return 0, err
		}
	}
	if s.file == nil {
		if s.memory.Len()+len(p) <= maxSpoolMemory {
			return s.memory.Write(p)
		}
		if err := (vfs.OS{}).MkdirAll(s.dir); err != nil {
			return 0, err
		}
		if s.file, err = os.CreateTemp(s.dir, "snapshot"); err != nil {
			return 0, err
		}
	}
	n, err = s.file.Write(p)
	s.fileBytes += int64(n)
	return n, err
}

func (s *spool) reader() io.Reader {
	if s.file == nil {
		return &s.memory
	}
	return io.MultiReader(&s.memory, io.NewSectionReader(s.file, 0, s.fileBytes))
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name()) // Otherwise the next Open removes it.
	}
}
