package watch

import (
	"sync/atomic"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
)

const (
	// watchBytes is about what an idle watch takes beside its range, most of it for a goroutine.
	watchBytes = 10 << 10
	// spareBytes is how much an inbox, and a watch's record of versions, may have however
	// short memory is. So the watches of a few keys never pay for the others.
	spareBytes = 2 << 10
	// scarceKeys is how many keys a watch reads at a time while the meter is full.
	scarceKeys = 8
)

// costOf returns what an idle watch of keys takes. The subscription and keepers have the range too.
func costOf(keys cell.Range) int { return watchBytes + 3*(len(keys.Start)+len(keys.End)) }

// A meter counts the data that all watches of a node have in memory. Once it is half full,
// watches forget the versions that they can. Once it is full they read less at a time, and those
// that have fallen behind are reset.
type meter struct {
	limit int64
	used  atomic.Int64
}

func (m *meter) add(bytes int) { m.used.Add(int64(bytes)) }

func (m *meter) isShort() bool { return m.used.Load() >= m.limit/2 }

func (m *meter) isFull() bool { return m.used.Load() >= m.limit }

// keysPerRead returns how many keys to read at a time, which is most while there is room.
func (m *meter) keysPerRead(most int) int {
	if m.isFull() {
		return scarceKeys
	}
	return most
}

// charge sets what the watch counts for beside its inbox: its record of versions, and so many
// bytes that it has yet to deliver.
func (w *watch) charge(undelivered int) {
	now := w.told.bytes + undelivered
	w.hub.data.add(now - w.charged)
	w.charged = now
}
