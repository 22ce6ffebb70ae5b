package wire

import (
	"encoding/binary"
	"io"
)

// A pieceReader strips the lengths from a stream's pieces. It returns io.EOF at
// the end marker, and errCutShort if r fails before that.
type pieceReader struct {
	r      io.Reader
	header [pieceHeaderSize]byte
	left   int // Of the current piece.
	err    error
}

func (r *pieceReader) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if r.err == nil && r.left == 0 {
		r.err = r.nextPiece()
	}
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.r.Read(p[:min(len(p), r.left)])
	r.left -= n
	// yamux can fail to grant more window and still hold bytes that have arrived.
	if n == 0 && err != nil {
		r.err = errCutShort
	}
	return n, r.err
}

func (r *pieceReader) nextPiece() error {
	if _, err := io.ReadFull(r.r, r.header[:]); err != nil {
		return errCutShort
	}
	size := binary.BigEndian.Uint32(r.header[:])
	switch {
	case size == 0:
		return io.EOF
	case size > maxFrame:
		return violation("stream piece of %d bytes; the limit is %d", size, maxFrame)
	}
	r.left = int(size)
	return nil
}
