package store

import (
	"bytes"
	"errors"
	"fmt"
)

// An image is one table's contents: two layers of buffered writes over a bucket.
type image struct {
	active layer // Hides frozen.
	frozen layer // Hides the bucket. Its entries never change.

	// The read transaction is opened on demand.
	file    *file
	tx      *txn
	cursor  *cursor
	scratch []byte
}

// open starts to read the named bucket as it is now.
func (m *image) open(f *file, bucket string) error {
	tx, err := f.begin(false)
	if err == nil {
		m.file, m.tx, m.cursor = f, tx, tx.cursor(bucket)
	}
	return err
}

// release ends the read transaction, if there is one.
func (m *image) release() {
	if m.tx != nil {
		m.file.end(m.tx)
		m.file, m.tx, m.cursor = nil, nil, nil
	}
}

func (m *image) buffered(space Space, key string) *entry {
	if e := m.active.find(space, key); e != nil {
		return e
	}
	return m.frozen.find(space, key)
}

// stored looks key up in the bucket, and copies its value.
func (m *image) stored(space Space, key string) (value []byte, ok bool, err error) {
	m.scratch = appendKey(m.scratch[:0], space, key)
	err = guard(func() error {
		k, v, err := m.cursor.seek(m.scratch)
		if !bytes.Equal(k, m.scratch) {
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

// A diskCursor walks the part of the bucket that lies in a range.
type diskCursor struct {
	*image
	space Space
	end   string

	valid bool
	key   string
	k, v  []byte // In the mapping: touch them only under guard.
}

func (c *diskCursor) seek(start string) error {
	c.key = start
	c.scratch = appendKey(c.scratch[:0], c.space, start)
	return near(start, guard(func() error { return c.land(c.cursor.seek(c.scratch)) }))
}

func (c *diskCursor) next() error {
	return near(c.key, guard(func() error { return c.land(c.cursor.next()) }))
}

func (c *diskCursor) land(k, v []byte, err error) error {
	if err != nil {
		return err
	}
	c.valid = k != nil && Space(k[0]) == c.space && (c.end == "" || string(k[1:]) < c.end)
	if c.valid {
		c.key, c.k, c.v = string(k[1:]), k, v
	}
	return nil
}

func (c *diskCursor) value() (value []byte, err error) {
	err = guard(func() error {
		var intact bool
		if value, intact = recordValue(c.k, c.v); !intact {
			return damagedValue(c.key)
		}
		return nil
	})
	return value, err
}

// scan merges the layers and the bucket. It checks a stored value only when it
// is about to be passed to fn, so a damaged one that is hidden, or beyond where
// fn stops, does no harm.
func (m *image) scan(space Space, start, end string, fn func(key string, value []byte) bool) error {
	newer, older := m.active.seek(space, start), m.frozen.seek(space, start)
	disk := diskCursor{image: m, space: space, end: end}
	err := disk.seek(start)
	for err == nil {
		e, from := newer.peek(), &newer
		switch o := older.peek(); {
		case o == nil:
		case e == nil || o.key < e.key:
			e, from = o, &older
		case o.key == e.key:
			older.next()
		}
		if disk.valid && (e == nil || disk.key < e.key) {
			value, err := disk.value()
			if err != nil || !fn(disk.key, value) {
				return err
			}
		} else {
			if e == nil || end != "" && e.key >= end || e.state == present && !fn(e.key, e.value) {
				return nil
			}
			from.next()
			if !disk.valid || disk.key != e.key {
				continue
			}
		}
		err = disk.next()
	}
	return err
}
