package store

import "slices"

// A Span is a copy of some consecutive rows of the file.
type Span struct {
	space      Space
	start, end string // The keys that it covers.
	reverse    bool   // Its rows are in descending order.
	truncated  bool   // It stops short of the range that was asked for.
	rows       []spanRow
	err        error // Met after the last row.
	flushed    *Mark // The table's durable mark when the read began.
}

// usualRows is how many rows a span has room for at first.
const usualRows = 128

// Len counts the span's rows.
func (s *Span) Len() int { return len(s.rows) }

// makeRoom makes room for another of at most maxRows rows. It takes large steps, since a
// span that is not short usually runs to its limit.
func (s *Span) makeRoom(maxRows int) {
	if n := len(s.rows); n == cap(s.rows) {
		s.rows = slices.Grow(s.rows, min(maxRows-n, max(usualRows, 8*n)))
	}
}

// reaches reports whether a walk in the span's order has yet to leave the span at key.
func (s *Span) reaches(key []byte, lowest string) bool {
	if s.reverse {
		return string(key) >= lowest
	}
	return s.end == "" || string(key) < s.end
}

// truncateAt takes key, and the keys that follow it in the span's order, out of the span.
func (s *Span) truncateAt(key string) {
	if s.truncated = true; s.reverse {
		s.start = key + "\x00"
	} else {
		s.end = key
	}
}

// rest returns the edge at which the span was truncated, or "".
func (s *Span) rest() string {
	switch {
	case !s.truncated:
		return ""
	case s.reverse:
		return s.start
	}
	return s.end
}

// precedes reports whether key a comes before key b in ascending order, or else in descending.
func precedes(a, b string, reverse bool) bool {
	if reverse {
		return a > b
	}
	return a < b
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

// merge calls fn for the rows of s and the buffered writes, as Table.RangeSpan describes. It
// leaves out the keys below lowest. A damaged value does no harm if it is hidden, or lies
// beyond where fn stops.
func (l *layers) merge(s *Span, lowest string, fn func(key string, value []byte) bool) (next string, err error) {
	var newer, older runCursor
	rows := s.rows
	if s.reverse {
		newer, older = l.active.seekBelow(s.space, s.end), l.frozen.seekBelow(s.space, s.end)
	} else {
		newer, older = l.active.seek(s.space, lowest), l.frozen.seek(s.space, lowest)
	}
	for len(rows) > 0 && rows[0].key < lowest {
		rows = rows[1:]
	}
	for len(rows) > 0 && rows[len(rows)-1].key < lowest {
		rows = rows[:len(rows)-1]
	}
	for e := nextBuffered(&newer, &older); ; {
		switch {
		case len(rows) > 0 && (e == nil || precedes(rows[0].key, e.key, s.reverse)):
			if !rows[0].intact {
				return "", damagedValue(rows[0].key)
			}
			if !fn(rows[0].key, rows[0].value) {
				return "", nil
			}
			rows = rows[1:]
		case len(rows) == 0 && s.err != nil:
			return "", s.err
		case e == nil || e.key < lowest || s.end != "" && e.key >= s.end:
			return s.rest(), nil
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
	if o != nil && (n == nil || !precedes(n.key, o.key, older.reverse)) {
		if older.next(); n == nil || o.key != n.key {
			return o
		}
	}
	if n != nil {
		newer.next()
	}
	return n
}
