package redis

import (
	"container/list"
	"math/rand/v2"
	"strings"
	"sync"
)

const (
	// maxCursor keeps cursors exact in clients that hold numbers as doubles.
	maxCursor = 1<<53 - 1
	// cursorOverhead is about what a cursor takes besides its key.
	cursorOverhead = 128
)

// cursors maps the numbers that SCAN hands out to the keys at which scans resume.
// Clients insist on a number, which has no room for a key, and they may present
// it on any connection of a pool. The numbers are random, so that one from
// another node or an earlier run is refused instead of misread.
//
// A used cursor is kept, since a client may repeat a call. But used ones are
// evicted first, so that a scan of many pages does not evict the one cursor
// that a slow client has yet to use.
type cursors struct {
	mu           sync.Mutex
	limit        int
	byID         map[uint64]*list.Element
	unused, used cursorList
}

type cursor struct {
	id   uint64
	key  string
	list *cursorList
}

// A cursorList has its oldest cursor in front.
type cursorList struct {
	list.List
	bytes int
}

func (cs *cursors) add(key string) uint64 {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.byID == nil {
		cs.byID = map[uint64]*list.Element{}
	}
	for cs.unused.bytes+cs.used.bytes > cs.limit {
		victims := &cs.unused
		if cs.used.bytes > cs.limit/4 {
			victims = &cs.used
		}
		cs.remove(victims.Front())
	}
	for {
		if id := 1 + rand.Uint64N(maxCursor); cs.byID[id] == nil {
			// The key may share the memory of a whole page of the scan.
			cs.insert(cursor{id, strings.Clone(key), &cs.unused})
			return id
		}
	}
}

func (cs *cursors) find(id uint64) (key string, ok bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	e := cs.byID[id]
	if e == nil {
		return "", false
	}
	key = cs.remove(e).key
	cs.insert(cursor{id, key, &cs.used})
	return key, true
}

func (cs *cursors) insert(c cursor) {
	cs.byID[c.id] = c.list.PushBack(c)
	c.list.bytes += len(c.key) + cursorOverhead
}

func (cs *cursors) remove(e *list.Element) cursor {
	c := e.Value.(cursor)
	c.list.Remove(e)
	c.list.bytes -= len(c.key) + cursorOverhead
	delete(cs.byID, c.id)
	return c
}
