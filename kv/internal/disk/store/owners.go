package store

import (
	"math/bits"
	"slices"
)

// findDisputed notes the pages that are named twice, which no table may then read,
// rewrite or free. A cursor cannot tell by itself that a page number leads into
// another table. Only the branches are read, and one leaf of each.
func (f *file) findDisputed() error {
	return f.view(func(tx *txn) error {
		o := owners{named: newPageSet(tx.pageCount()), twice: newPageSet(tx.pageCount())}
		buckets := tx.buckets()
		for _, name := range append([]string{""}, buckets...) {
			c := tx.cursor(name)
			if root, ok := readable(c.readRoot); ok && root.id != 0 && o.claim(root.id) {
				o.claimBelow(c, &root)
			}
		}
		for _, name := range buckets {
			if root := tx.pageMap.roots[name]; o.hasLostRoot(tx.cursor(name), root) {
				o.twice.add(root)
			}
		}
		f.disputed, f.checked = o.twice, make(checkedPages, len(o.named))
		return nil
	})
}

// owners counts how often each page is named.
type owners struct{ named, twice pageSet }

// claim reports whether page id is named for the first time.
func (o owners) claim(id uint64) bool {
	if o.named.has(id) {
		o.twice.add(id)
		return false
	}
	o.named.add(id)
	return true
}

// claimBelow claims the pages below p. A child that a cursor would refuse anyway is
// left out, so that it casts no doubt on the page's true owner.
func (o owners) claimBelow(c *cursor, p *page) {
	leaves := false
	for i := 0; !p.leaf && i < p.count; i++ {
		id := p.child(i)
		if leaves && id < c.tx.pageCount() && !o.named.has(id) {
			o.claim(id)
		} else if child, ok := readable(func() (page, error) { return c.readChild(p, i) }); ok && o.claim(id) {
			leaves = child.leaf
			o.claimBelow(c, &child)
		}
	}
}

// hasLostRoot reports whether root is only a part of its tree, because one bit of its
// number has flipped: a branch that nobody names leads to it. To try every page that
// nobody names would read the overflow of all leaves.
func (o owners) hasLostRoot(c *cursor, root uint64) bool {
	for bit := range bits.Len64(c.tx.pageCount()) {
		id := root ^ 1<<bit
		if o.named.has(id) {
			continue
		}
		// Any error only shows that page id is not the true root.
		c.path = nil
		_ = catchDamage(func() error {
			part, err := c.readPage(root)
			if err != nil {
				return err
			}
			whole, err := c.readPage(id)
			if err != nil {
				return err
			}
			return c.descendFrom(whole, part.key(0))
		})
		if slices.ContainsFunc(c.path, func(s step) bool { return s.id == root }) {
			return true
		}
	}
	return false
}

// readable returns the page that read gives, if all its elements are within reach.
func readable(read func() (page, error)) (p page, ok bool) {
	err := catchDamage(func() (err error) {
		p, err = read()
		return err
	})
	return p, err == nil && headerBytes+p.count*elementBytes <= len(p.data)
}
