// Package resp reads the commands and writes the replies of the Redis protocol,
// in its versions 2 and 3.
package resp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"

	"github.com/pogokv/pogokv/kv/redis/internal/number"
)

const (
	// The buffer starts small, for idle connections. It grows to busyBuffer while
	// reads fill it, and further only for as long as one command needs it.
	firstBuffer = 4 << 10
	busyBuffer  = 128 << 10

	maxHeader = 32        // A type byte, a number and a line end.
	maxName   = 32        // No command has a longer name.
	maxInline = 64 << 10  // As in Redis.
	maxBulk   = 512 << 20 // As in Redis. A longer one is not even skipped.
)

// ErrTooLarge reports a command past the reader's Limits, as soon as a header
// shows that. The reader skips the rest of it and goes on.
var ErrTooLarge = errors.New("command too large")

// ErrNoRoom reports a command for which Reserve gave no memory. The reader skips the rest
// of it and goes on.
var ErrNoRoom = errors.New("no memory for the command")

// A ProtocolError says why the stream makes no sense. Nothing can follow it.
type ProtocolError string

func (e ProtocolError) Error() string { return "Protocol error: " + string(e) }

// Limits bound one command.
type Limits struct {
	Args  int // The name counts as one.
	Bytes int // As sent.
}

// A Reader splits a stream into commands. It parses each byte once, and takes
// memory for a long argument only once its first bytes have filled the buffer.
//
// Next never blocks, so the caller knows when it has seen all of a pipeline
// that has arrived, and can answer before it calls Fill.
type Reader struct {
	Limits Limits // May be changed between commands.
	// OnSkip, if set, is given the name of a command that is past the limits. The
	// name may arrive only after Next has returned ErrTooLarge.
	OnSkip func(name []byte)
	// Reserve, if set, is asked before the buffer grows to size. Unless the growth is
	// needed, it would only make reading faster.
	Reserve func(size int, needed bool) bool

	buf    []byte
	start  int  // Where the command being parsed begins.
	pos    int  // The first byte not yet parsed.
	filled bool // The last read used all the room that it had.

	left     int  // Arguments still to come; zero between commands.
	bulk     int  // Bytes still to come of an argument and its line end, or zero.
	skipping bool // The command is too large, so its arguments are dropped.
	needName bool // The next argument is the name of a skipped command, for OnSkip.
	spans    []span
	args     [][]byte
}

// A span locates an argument from the command's start, which Fill may move.
type span struct{ from, to int }

// Fill reads from src once. All arguments returned so far become invalid.
func (r *Reader) Fill(src io.Reader) error {
	kept := r.buf[r.start:]
	size := max(cap(r.buf), firstBuffer)
	switch {
	case len(kept) == size:
		if size = max(2*size, r.pos-r.start+r.bulk+maxHeader); !r.reserve(size, true) {
			return r.refuse()
		}
	case r.filled && size < busyBuffer && r.reserve(min(2*size, busyBuffer), false):
		size = min(2*size, busyBuffer)
	case size > busyBuffer && len(kept) < busyBuffer/2:
		size = busyBuffer
	}
	switch {
	case size != cap(r.buf):
		r.buf, r.args = append(make([]byte, 0, size), kept...), nil
	case r.start > 0:
		r.buf = r.buf[:copy(r.buf, kept)]
	}
	r.start, r.pos = 0, r.pos-r.start

	n, err := src.Read(r.buf[len(r.buf):size])
	r.buf = r.buf[:len(r.buf)+n]
	r.filled = len(r.buf) == size
	if n > 0 {
		return nil
	}
	return err
}

func (r *Reader) reserve(size int, needed bool) bool {
	return r.Reserve == nil || r.Reserve(size, needed)
}

// refuse skips the command that has filled the buffer.
func (r *Reader) refuse() error {
	if r.left == 0 {
		return ProtocolError("no memory for so long an inline request")
	}
	r.skip()
	r.start = r.pos
	return ErrNoRoom
}

// skip drops the rest of a command that has begun.
func (r *Reader) skip() {
	r.skipping = true
	if len(r.spans) > 0 {
		r.reportSkipped(r.buf[r.start+r.spans[0].from : r.start+r.spans[0].to])
	}
}

// Size returns the size of the buffer.
func (r *Reader) Size() int { return cap(r.buf) }

// Partial reports whether part of a command has arrived, once Next has returned nil.
func (r *Reader) Partial() bool { return r.left > 0 || r.start < len(r.buf) }

// Shrink goes back to the smallest buffer, if that holds what has arrived. Like Fill, it
// makes all arguments invalid.
func (r *Reader) Shrink() {
	if kept := r.buf[r.start:]; len(kept) < firstBuffer && cap(r.buf) > firstBuffer {
		r.buf, r.args = append(make([]byte, 0, firstBuffer), kept...), nil
		if r.left == 0 {
			r.spans = nil
		}
		r.start, r.pos, r.filled = 0, r.pos-r.start, false
	}
}

// Next returns the next command, which is never empty, or nil if it takes a
// Fill to get one. The list is valid until the next call, and the bytes in it
// until the next Fill.
func (r *Reader) Next() ([][]byte, error) {
	for {
		if r.left == 0 {
			if r.start = r.pos; r.pos == len(r.buf) {
				return nil, nil
			}
			var whole bool
			var err error
			if r.buf[r.pos] == '*' {
				whole, err = r.beginArray()
			} else if whole, err = r.inline(); whole && len(r.args) > 0 {
				return r.args, nil
			}
			if !whole {
				return nil, err
			}
			continue
		}
		for r.left > 0 {
			if whole, err := r.argument(); !whole {
				return nil, err
			}
		}
		if !r.skipping {
			r.args = r.args[:0]
			for _, s := range r.spans {
				r.args = append(r.args, r.buf[r.start+s.from:r.start+s.to:r.start+s.to])
			}
			r.start = r.pos
			return r.args, nil
		}
	}
}

// Pending returns the commands that Next will return without another Fill, up to
// the first error. It does not consume them.
func (r *Reader) Pending() iter.Seq[[][]byte] {
	return func(yield func([][]byte) bool) {
		if r.left > 0 {
			return // The rest of the current command has not arrived, or is being skipped.
		}
		// The bytes are copied because parsing an inline command overwrites them.
		rest := Reader{Limits: r.Limits, buf: bytes.Clone(r.buf[r.pos:])}
		for {
			if args, _ := rest.Next(); args == nil || !yield(args) {
				return
			}
		}
	}
}

// The parsing steps below return true if their part of the command had arrived
// in full and was valid.

func (r *Reader) beginArray() (bool, error) {
	n, whole, err := r.header(math.MinInt64, math.MaxInt32, "invalid multibulk length")
	if !whole {
		return false, err
	}
	r.left, r.spans = int(max(n, 0)), r.spans[:0]
	if r.skipping = r.left > r.Limits.Args; r.skipping {
		r.needName = true
		return false, ErrTooLarge
	}
	return true, nil
}

func (r *Reader) argument() (bool, error) {
	if r.bulk == 0 {
		if r.pos == len(r.buf) {
			return false, nil
		}
		if kind := r.buf[r.pos]; kind != '$' {
			return false, ProtocolError(fmt.Sprintf("expected '$', got %q", kind))
		}
		n, whole, err := r.header(0, maxBulk, "invalid bulk length")
		if !whole {
			return false, err
		}
		r.bulk = int(n) + 2
		r.needName = r.needName && n <= maxName
		if !r.skipping && r.pos-r.start+r.bulk > r.Limits.Bytes {
			r.skip()
			return false, ErrTooLarge
		}
	}
	if r.skipping && !r.needName {
		n := min(r.bulk, len(r.buf)-r.pos)
		r.pos += n
		r.start = r.pos
		if r.bulk -= n; r.bulk > 0 {
			return false, nil
		}
	} else {
		end := r.pos + r.bulk
		if end > len(r.buf) {
			return false, nil
		}
		if r.buf[end-2] != '\r' || r.buf[end-1] != '\n' {
			return false, ProtocolError("a bulk string does not end where its length says")
		}
		if r.needName {
			r.needName = false
			r.reportSkipped(r.buf[r.pos : end-2])
		}
		r.spans = append(r.spans, span{r.pos - r.start, end - 2 - r.start})
		r.pos, r.bulk = end, 0
	}
	r.left--
	return true, nil
}

func (r *Reader) reportSkipped(name []byte) {
	if r.OnSkip != nil {
		r.OnSkip(name)
	}
}

// header parses a line made of a type byte and a number from least to most.
func (r *Reader) header(least, most int64, invalid ProtocolError) (n int64, whole bool, err error) {
	line := r.buf[r.pos:min(len(r.buf), r.pos+maxHeader)]
	end := bytes.IndexByte(line, '\n')
	if end < 0 && len(line) < maxHeader {
		return 0, false, nil
	}
	if end < 2 || line[end-1] != '\r' {
		return 0, false, invalid
	}
	n, ok := number.Int(line[1 : end-1])
	if !ok || n < least || n > most {
		return 0, false, invalid
	}
	r.pos += end + 1
	return n, true, nil
}
