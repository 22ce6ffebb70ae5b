// Package codec has the few primitives from which our binary formats are
// built: varints, and byte strings behind their length.
package codec

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed reports bytes that no Writer produced.
var ErrMalformed = errors.New("malformed message")

// A Writer appends to B.
type Writer struct{ B []byte }

// Byte appends one byte.
func (w *Writer) Byte(v byte) { w.B = append(w.B, v) }

// Bool appends one byte, 0 or 1.
func (w *Writer) Bool(v bool) {
	if v {
		w.Byte(1)
	} else {
		w.Byte(0)
	}
}

// Uint appends an unsigned varint.
func (w *Writer) Uint(v uint64) { w.B = binary.AppendUvarint(w.B, v) }

// Int appends a zigzag varint.
func (w *Writer) Int(v int64) { w.B = binary.AppendVarint(w.B, v) }

// Len appends the length of a list, for Reader.Len.
func (w *Writer) Len(n int) { w.Uint(uint64(n)) }

// Bytes appends v behind its length.
func (w *Writer) Bytes(v []byte) {
	w.Len(len(v))
	w.B = append(w.B, v...)
}

// Text appends v behind its length.
func (w *Writer) Text(v string) {
	w.Len(len(v))
	w.B = append(w.B, v...)
}

// A Reader consumes B. After the first fault every read gives zero, so a
// decoder reads all its fields and asks Done once.
type Reader struct {
	B   []byte
	bad bool
}

// Fail marks the input as malformed.
func (r *Reader) Fail() { r.B, r.bad = nil, true }

// More reports whether unread bytes remain.
func (r *Reader) More() bool { return len(r.B) > 0 }

// Err returns ErrMalformed if any read has failed.
func (r *Reader) Err() error {
	if r.bad {
		return ErrMalformed
	}
	return nil
}

// Done is Err, and also refuses bytes left over.
func (r *Reader) Done() error {
	if r.More() {
		r.Fail()
	}
	return r.Err()
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if len(r.B) == 0 {
		r.Fail()
		return 0
	}
	v := r.B[0]
	r.B = r.B[1:]
	return v
}

// Bool reads one byte, 0 or 1.
func (r *Reader) Bool() bool {
	v := r.Byte()
	if v > 1 {
		r.Fail()
	}
	return v == 1
}

// Uint reads an unsigned varint.
func (r *Reader) Uint() uint64 {
	v, n := binary.Uvarint(r.B)
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.B = r.B[n:]
	return v
}

// Int reads a zigzag varint.
func (r *Reader) Int() int64 {
	v := r.Uint()
	return int64(v>>1) ^ -int64(v&1)
}

// Len reads the length of a list whose items take a byte or more each, so a
// forged length cannot claim more items than there are bytes.
func (r *Reader) Len() int {
	n := r.Uint()
	if n > uint64(len(r.B)) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Bytes reads a byte string. The result shares the Reader's memory.
func (r *Reader) Bytes() []byte {
	n := r.Len()
	v := r.B[:n:n]
	r.B = r.B[n:]
	return v
}

// Text reads a byte string into memory of its own.
func (r *Reader) Text() string { return string(r.Bytes()) }

// WriteList appends a list behind its length.
func WriteList[T any](w *Writer, items []T, write func(*T, *Writer)) {
	w.Len(len(items))
	for i := range items {
		write(&items[i], w)
	}
}

// ReadList reads what WriteList wrote. It allocates as items really arrive.
func ReadList[T any](r *Reader, read func(*T, *Reader)) []T { return AppendList(nil, r, read) }

// AppendList is ReadList, and appends to items.
func AppendList[T any](items []T, r *Reader, read func(*T, *Reader)) []T {
	n := r.Len()
	if room := min(n, 1024); room > cap(items)-len(items) {
		items = append(make([]T, 0, len(items)+room), items...)
	}
	for i := 0; i < n && !r.bad; i++ {
		var zero T
		items = append(items, zero)
		read(&items[len(items)-1], r)
	}
	return items
}
