package nest

import (
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/lease/hot"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
)

// maxCached is the largest value that a keeper caches.
const maxCached = 1 << 20

// A cache is one keeper's part of the node's hot table: the entries under its lease.
type cache struct {
	table *hot.Table
	lease *hot.Lease
}

func (c cache) find(key string) (cell.Cell, bool) {
	if e := c.table.Find(key); e != nil && e.Lease == c.lease {
		return e.Cell, true
	}
	return cell.Cell{}, false
}

func (c cache) put(key string, value cell.Cell) {
	if len(value.Value) <= maxCached {
		c.table.Put(&hot.Entry{Key: key, Cell: value, Lease: c.lease})
	} else {
		c.remove(key)
	}
}

func (c cache) remove(key string) { c.table.Remove(key) }

// update brings a cached cell in step with a change. A write adds no cell to the cache.
func (c cache) update(change state.Change, serving bool) {
	// A cell that moved between two of this node's nests may be cached under the other's lease.
	if e := c.table.Find(change.Key); e == nil || e.Lease != c.lease && !change.Record.IsHere() {
		return
	}
	if change.Record.Kind == state.Live && serving {
		c.put(change.Key, change.Record.Cell)
	} else {
		c.remove(change.Key)
	}
}
