package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
)

// A reader reads one bucket of the file at a time, through a read transaction.
type reader struct {
	file    *file
	tx      *txn
	cursor  cursor
	scratch []byte

	// For the readerPool.
	borrowedAt uint64        // Its count of commits at the time.
	loan       atomic.Uint64 // The number of the read under way, or zero.
}

// open turns to the named bucket, and begins a transaction if there is none.
func (r *reader) open(f *file, bucket string) (err error) {
	if r.tx == nil {
		if r.tx, err = f.begin(false); err != nil {
			r.tx = nil
			return err
		}
		r.file = f
	}
	path := r.cursor.path[:0]
	r.cursor = *r.tx.cursor(bucket)
	r.cursor.path = path
	return nil
}

// release ends the read transaction, if there is one.
func (r *reader) release() {
	if r.tx != nil {
		r.file.end(r.tx)
		r.file, r.tx, r.cursor = nil, nil, cursor{}
	}
}

// get looks key up in the bucket, and copies its value.
func (r *reader) get(space Space, key string) (value []byte, ok bool, err error) {
	r.scratch = appendKey(r.scratch[:0], space, key)
	err = catchDamage(func() error {
		k, v, err := r.cursor.seek(r.scratch)
		if !bytes.Equal(k, r.scratch) {
			return err
		}
		v, intact := recordValue(k, v)
		if !intact {
			return damagedValue(key)
		}
		value, ok = bytes.Clone(v), true
		return nil
	})
	return value, ok, near(key, err)
}

// A valueError is damage that leaves the records after key within reach.
type valueError struct {
	error
	key string
}

func (e valueError) Unwrap() error { return e.error }

func damagedValue(key string) error {
	return valueError{corruptf("key %q fails its checksum", key), key}
}

// IsDamagedValue reports whether err is damage that overwriting the record mends.
func IsDamagedValue(err error) bool {
	_, ok := errors.AsType[valueError](err)
	return ok
}

// near adds to the error of a damaged page the key that led there.
func near(key string, err error) error {
	if err == nil || IsDamagedValue(err) {
		return err
	}
	return fmt.Errorf("%w, at or next to key %q", err, key)
}

// pastAllKeys is longer than a key may be, and sorts after every one.
var pastAllKeys = strings.Repeat("\xff", 4201)

// fill copies the rows that s covers from the bucket, leaving out those below lowest. It cuts s
// short once that has maxRows, or maxBytes.
func (r *reader) fill(s *Span, lowest string, maxRows, maxBytes int) error {
	at, advance := lowest, r.cursor.next
	if s.reverse {
		at, advance = cmp.Or(s.end, pastAllKeys), r.cursor.prev
	}
	r.scratch = appendKey(r.scratch[:0], s.space, at)
	copies := arena{rows: min(maxRows, usualRows) + 1}
	err := catchDamage(func() error {
		k, v, err := r.cursor.seek(r.scratch)
		if s.reverse && err == nil {
			k, v, err = advance()
		}
		for ; k != nil && Space(k[0]) == s.space && s.reaches(k[1:], lowest); k, v, err = advance() {
			at = copies.text(k[1:])
			if len(s.rows) > 0 && (len(s.rows) >= maxRows || maxBytes <= 0) {
				s.truncateAt(at)
				break
			}
			s.makeRoom(maxRows)
			value, intact := recordValue(k, v)
			s.rows = append(s.rows, spanRow{at, copies.bytes(value), intact})
			maxBytes -= len(at) + len(value)
		}
		return err
	})
	return near(strings.TrimPrefix(at, pastAllKeys), err)
}
