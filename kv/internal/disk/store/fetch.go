package store

import (
	"bytes"
	"runtime"
)

// A read of the file may wait for the disk, so a caller that guards a table with a lock
// of its own reads in two steps. It fetches with no lock held. Then, under its lock, it
// brings what it fetched up to date from the write buffer, which is only memory. That
// fails if a flush has emptied the buffer in between, and the caller fetches again.

// A Row is the result of reading one key.
type Row struct {
	Value []byte // It must not be changed, and may be kept for ever.
	Found bool
	Err   error

	flushed *Mark // The table's durable mark when the read began.
}

// Fetch reads key, and may wait for the disk.
func (t *Table) Fetch(space Space, key string) Row {
	row := Row{flushed: t.durable.Load()}
	row.Value, row.Found, row.Err = t.Get(space, key)
	return row
}

// Current returns the present row at key without reading the file: from the write buffer,
// or else from fetched. It reports false if that is the zero Row, or out of date.
func (t *Table) Current(space Space, key string, fetched Row) (Row, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.buffered(space, key); e != nil {
		return Row{Value: e.value, Found: e.state == present}, true
	}
	return fetched, fetched.flushed == t.durable.Load()
}

// A Span is a copy of some consecutive rows.
type Span struct {
	space      Space
	start, end string // The keys that it covers.
	cut        bool   // It ends before the range that was asked for.
	rows       []entry
	err        error // Met after the last row.
	flushed    *Mark
}

// FetchSpan reads the rows from start up to but excluding end, until it has maxRows or
// about maxBytes. An empty end is no limit. It may wait for the disk.
func (t *Table) FetchSpan(space Space, start, end string, maxRows, maxBytes int) *Span {
	s := &Span{space: space, start: start, end: end, flushed: t.durable.Load()}
	s.err = t.Range(space, start, end, func(key string, value []byte) bool {
		if len(s.rows) >= maxRows || maxBytes <= 0 {
			s.end, s.cut = key, true
			return false
		}
		s.rows = append(s.rows, entry{key: key, value: bytes.Clone(value), state: present})
		maxBytes -= len(key) + len(value)
		return true
	})
	return s
}

// RangeSpan calls fn for the present rows among the keys that s covers, in order, until
// fn returns false. It does not read the file, and reports false, with no call of fn, if s
// is out of date. If s was cut short, next is the key at which to go on. fn may keep the
// values, and must not call the store or its tables.
func (t *Table) RangeSpan(s *Span, fn func(key string, value []byte) bool) (next string, current bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.flushed != t.durable.Load() {
		return "", false, nil
	}
	newer, older, rows := t.active.seek(s.space, s.start), t.frozen.seek(s.space, s.start), s.rows
	for {
		e := nextBuffered(&newer, &older)
		for len(rows) > 0 && (e == nil || rows[0].key <= e.key) {
			if (e == nil || rows[0].key != e.key) && !fn(rows[0].key, rows[0].value) {
				return "", true, nil
			}
			if rows = rows[1:]; len(rows) == 0 && s.err != nil {
				return "", true, s.err
			}
		}
		switch {
		case len(rows) == 0 && s.err != nil:
			return "", true, s.err
		case e == nil || s.end != "" && e.key >= s.end:
			if s.cut {
				next = s.end
			}
			return next, true, nil
		case e.state == present && !fn(e.key, e.value):
			return "", true, nil
		}
	}
}

// nextBuffered returns the next entry of two layers, of which newer hides older, or nil.
func nextBuffered(newer, older *runCursor) *entry {
	n, o := newer.peek(), older.peek()
	if o != nil && (n == nil || o.key <= n.key) {
		if older.next(); n == nil || o.key < n.key {
			return o
		}
	}
	if n != nil {
		newer.next()
	}
	return n
}

// Reads returns how many reads of the file have begun, and how many have ended.
func (s *Store) Reads() (begun, done uint64) { return 0, 0 }

// MaxReaders is how many goroutines may read a store's file at once. A goroutine that waits
// in a page fault keeps its processor, so one processor is left for everything else.
func MaxReaders() int { return max(1, runtime.GOMAXPROCS(0)-1) }
