package state

import (
	"fmt"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// A Census counts the rows of a nest's table as they are read, and compares them with
// the nest's own counts. That shows a loss which no checksum can, such as a write
// that the disk dropped. The zero value is ready for the first row.
type Census struct {
	// Stored is what the nest says of itself, and Counted what its records add up to.
	Stored, Counted Meta
	feeds           feedCensus
}

// Add counts one row.
func (c *Census) Add(space store.Space, key string, value []byte) (err error) {
	switch space {
	case Metas:
		c.Stored, err = DecodeMeta(value)
	case Feeds, Changes:
		err = c.feeds.add(space, key, value)
	case Records:
		var rec Record
		rec, err = DecodeRecord(key, value)
		c.Counted.account(key, rec, +1)
	}
	return err
}

// AddCounts counts the rows of a Listing.
func (c *Census) AddCounts(m Meta) {
	c.Counted.Cells += m.Cells
	c.Counted.Bytes += m.Bytes
	c.Counted.Trails += m.Trails
}

// Check follows the last row, and gives ErrCorrupt if the counts differ.
func (c *Census) Check() error {
	s, n := c.Stored, c.Counted
	if s.Cells == n.Cells && s.Bytes == n.Bytes && s.Trails == n.Trails {
		return c.feeds.check()
	}
	return fmt.Errorf("%w: the nest counts %d cells, %d bytes and %d trails, and has %d, %d and %d",
		fault.ErrCorrupt, s.Cells, s.Bytes, s.Trails, n.Cells, n.Bytes, n.Trails)
}
