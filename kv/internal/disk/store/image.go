package store

import (
	"bytes"

	"go.etcd.io/bbolt"
)

// An image is one table's contents: two layers of buffered writes over a bucket.
type image struct {
	active layer // Hides frozen.
	frozen layer // Hides the bucket. Its entries never change.

	// The read transaction is opened on demand.
	file    *file
	tx      *bbolt.Tx
	cursor  *bbolt.Cursor
	scratch []byte
}

// open starts to read the named bucket as it is now.
func (m *image) open(f *file, bucket string) error {
	if err := f.passable(bucket); err != nil {
		return err
	}
	tx, err := f.begin(false)
	if err != nil {
		return err
	}
	m.file, m.tx = f, tx
	err = guard(func() error {
		b := tx.Bucket([]byte(bucket))
		if b == nil {
			return corruptf("bucket %q is missing", bucket)
		}
		m.cursor = b.Cursor()
		return nil
	})
	if err != nil {
		m.release()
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
		k, v := m.cursor.Seek(m.scratch)
		if !bytes.Equal(k, m.scratch) {
			if !m.trusted(k, v) || !m.trusted(m.before(k)) {
				return damagedKey(key)
			}
			return nil
		}
		v, intact := recordValue(k, v)
		if !intact {
			return damagedValue(key)
		}
		value, ok = bytes.Clone(v), true
		return nil
	})
	return value, ok, err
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

func damagedKey(near string) error { return corruptf("a key at or next to %q is damaged", near) }

// before moves the cursor to the pair before k, which a Seek has just returned.
func (m *image) before(k []byte) (key, value []byte) {
	if k == nil {
		return m.cursor.Last()
	}
	return m.cursor.Prev()
}

// trusted reports whether a search may rely on k, which is nil past either end.
// A binary search that a damaged key leads astray ends next to that key.
func (m *image) trusted(k, v []byte) bool {
	if k == nil || keyIntact(k, v) {
		return true
	}
	if len(k) == 0 || len(k) > 1+maxKeyBytes {
		return false
	}
	// A buffered write of these very bytes is about to replace the pair.
	space, key := Space(k[0]), string(k[1:])
	for _, l := range [...]layer{m.active, m.frozen} {
		c := l.seek(space, key)
		if e := c.peek(); e != nil && e.key == key {
			return true
		}
	}
	return false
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
	return guard(func() error {
		k, _ := c.cursor.Seek(c.scratch)
		if !bytes.Equal(k, c.scratch) && !c.trusted(c.before(k)) {
			return damagedKey(start)
		}
		return c.land(c.cursor.Seek(c.scratch))
	})
}

func (c *diskCursor) next() error {
	return guard(func() error { return c.land(c.cursor.Next()) })
}

func (c *diskCursor) land(k, v []byte) error {
	if !c.trusted(k, v) {
		return damagedKey(c.key)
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
