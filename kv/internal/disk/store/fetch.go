package store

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

// Fetch reads key, counting uncommitted writes. It may wait for the disk.
func (t *Table) Fetch(space Space, key string) Row { return t.fetch(space, key, nil) }

// FetchToWrite is Fetch for a key that may be written next. It also gives ErrCorrupt if key lies
// in a damaged page, since a write of it could never be flushed. It checks each page only once after Open.
func (t *Table) FetchToWrite(space Space, key string) Row {
	return t.fetch(space, key, (*cursor).checkPageOnce)
}

func (t *Table) fetch(space Space, key string, onPage func(*cursor) error) Row {
	flushed := t.durable.Load()
	row, buffered := t.Current(space, key, Row{})
	if !buffered {
		row.Err = t.read(func(r *reader) (err error) {
			r.cursor.onPage = onPage
			row.Value, row.Found, err = r.get(space, key)
			return err
		})
	}
	row.flushed = flushed
	return row
}

// Get is Fetch for a caller with no lock of its own.
func (t *Table) Get(space Space, key string) (value []byte, ok bool, err error) {
	row := t.Fetch(space, key)
	return row.Value, row.Found, row.Err
}

// Current returns the present row at key without reading the file: from the write buffer,
// or else from fetched. It reports false if that is the zero Row, or out of date.
func (t *Table) Current(space Space, key string, fetched Row) (Row, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.find(space, key); e != nil {
		return Row{Value: e.value, Found: e.state == present}, true
	}
	return fetched, fetched.flushed != nil && fetched.flushed == t.durable.Load()
}

// FetchSpan copies the file's rows from start up to but excluding end, until it has maxRows
// or about maxBytes. An empty end is no limit. It may wait for the disk.
func (t *Table) FetchSpan(space Space, start, end string, maxRows, maxBytes int) *Span {
	return t.fetchSpan(&Span{space: space, start: start, end: end}, maxRows, maxBytes)
}

// FetchReverse is FetchSpan from the end of the range, in descending order.
func (t *Table) FetchReverse(space Space, start, end string, maxRows, maxBytes int) *Span {
	return t.fetchSpan(&Span{space: space, start: start, end: end, reverse: true}, maxRows, maxBytes)
}

func (t *Table) fetchSpan(s *Span, maxRows, maxBytes int) *Span {
	t.mu.Lock()
	s.flushed = t.durable.Load()
	from := max(s.start, *t.lowest.of(s.space))
	t.mu.Unlock()
	s.err = t.read(func(r *reader) error { return r.fill(s, from, maxRows, maxBytes) })
	return s
}

// RangeSpan calls fn for the present rows among the keys that s covers, in its order, until
// fn returns false. It does not read the file, and reports false, with no call of fn, if s is
// out of date. If s was cut short, next is the start of the rest of the range, or in reverse
// its end. fn may keep the values, and must not call the store or its tables.
func (t *Table) RangeSpan(s *Span, fn func(key string, value []byte) bool) (next string, current bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.flushed != t.durable.Load() {
		return "", false, nil
	}
	lowest := t.lowest.of(s.space)
	raise := !s.reverse && s.start <= *lowest // The first row found is then the first of its space.
	next, err = t.merge(s, max(s.start, *lowest), func(key string, value []byte) bool {
		if raise {
			raise, *lowest = false, key
		}
		return fn(key, value)
	})
	if raise && err == nil {
		*lowest = max(*lowest, s.end)
	}
	return next, true, t.noteDamage(err)
}

// The most that Range and a view copy out of the file at a time.
const batchRows, batchBytes = 512, 256 << 10

// Range calls fn for the keys from start up to but excluding end, in order, until it returns
// false. An empty end is no limit. fn may keep the values, and must not call the store or its
// tables. Range may wait for the disk, and sees some of the writes that are made meanwhile.
func (t *Table) Range(space Space, start, end string, fn func(key string, value []byte) bool) error {
	for {
		next, current, err := t.RangeSpan(t.FetchSpan(space, start, end, batchRows, batchBytes), fn)
		if !current {
			continue
		}
		if start = next; next == "" {
			return err
		}
	}
}

// lowestKeys has, for some spaces, a key below which there is none. That spares a queue, which
// is read and deleted from the front, a walk over its deletions at every poll.
type lowestKeys []lowestKey

type lowestKey struct {
	space Space
	key   string
}

func (l *lowestKeys) of(space Space) *string {
	for i := range *l {
		if (*l)[i].space == space {
			return &(*l)[i].key
		}
	}
	*l = append(*l, lowestKey{space: space})
	return &(*l)[len(*l)-1].key
}
