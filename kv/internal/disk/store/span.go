package store

// A Span is a copy of some consecutive rows of the file.
type Span struct {
	space      Space
	start, end string // The keys that it covers.
	cut        bool   // It ends before the range that was asked for.
	rows       []spanRow
	err        error // Met after the last row.
	flushed    *Mark // The table's durable mark when the read began.
}

type spanRow struct {
	key    string
	value  []byte
	intact bool
}

// layers are a table's buffered writes, which hide what the file has.
type layers struct {
	active layer // Hides frozen.
	frozen layer // On its way to the file. Its entries never change.
}

func (l *layers) find(space Space, key string) *entry {
	if e := l.active.find(space, key); e != nil {
		return e
	}
	return l.frozen.find(space, key)
}

// merge calls fn for the rows of s and the buffered writes from the key from on, as
// Table.RangeSpan describes. A damaged value does no harm if it is hidden, or lies beyond
// where fn stops.
func (l *layers) merge(s *Span, from string, fn func(key string, value []byte) bool) (next string, err error) {
	newer, older, rows := l.active.seek(s.space, from), l.frozen.seek(s.space, from), s.rows
	for len(rows) > 0 && rows[0].key < from {
		rows = rows[1:]
	}
	for e := nextBuffered(&newer, &older); ; {
		switch {
		case len(rows) > 0 && (e == nil || rows[0].key < e.key):
			if !rows[0].intact {
				return "", damagedValue(rows[0].key)
			}
			if !fn(rows[0].key, rows[0].value) {
				return "", nil
			}
			rows = rows[1:]
		case len(rows) == 0 && s.err != nil:
			return "", s.err
		case e == nil || s.end != "" && e.key >= s.end:
			if s.cut {
				next = s.end
			}
			return next, nil
		default:
			if e.state == present && !fn(e.key, e.value) {
				return "", nil
			}
			if len(rows) > 0 && rows[0].key == e.key {
				rows = rows[1:]
			}
			e = nextBuffered(&newer, &older)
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
