package store

import (
	"slices"
	"sync/atomic"
)

// This file checks pages before bbolt rewrites or frees them. bbolt would copy what
// it misread into a page that looks sound, free pages that are in use, or run out of
// memory on a damaged overflow count.

// checkPage checks all of the cursor's top page but the values.
func (c *cursor) checkPage() error {
	p := &c.top().page
	if err := p.checkLayout(c.limit()); err != nil {
		return err
	}
	for i := range uint64(len(p.data) / pageBytes) {
		if p.id != 0 && c.tx.pageMap.free.has(p.id+i) {
			return corruptf("page %d is both in use and free", p.id+i)
		}
	}
	var flags uint64
	if c.bucket == "" {
		flags = bucketElement
	}
	for i := 0; p.leaf && i < p.count; i++ {
		if u32(p.element(i)) != flags {
			return corruptf("page %d is malformed", p.id)
		}
		if c.hasSums() && !keyIntact(p.pair(i)) {
			return corruptf("a key in page %d is damaged", p.id)
		}
	}
	return nil
}

// checkNewPages returns an onPage that checks each page, unless it has just passed.
func checkNewPages() func(*cursor) error {
	var passed [maxDepth]uint64 // For each depth, a page's id plus one.
	return func(c *cursor) error {
		last := &passed[len(c.path)-1]
		if *last == c.top().id+1 {
			return nil
		}
		err := c.checkPage()
		if err == nil {
			*last = c.top().id + 1
		}
		return err
	}
}

// walk checks every page of the tree, and passes each to visit.
func (c *cursor) walk(visit func(*page) error) error {
	c.onPage = func(c *cursor) error {
		if err := c.checkPage(); err != nil {
			return err
		}
		return visit(&c.top().page)
	}
	err := c.descend(nil)
	for more := true; more && err == nil; {
		more, err = c.nextLeaf()
	}
	return err
}

// check checks the pages that applying e may rewrite or free.
func (e bucketChange) check(tx *txn) error {
	if _, exists := tx.pageMap.roots[e.bucket]; !exists {
		return nil
	}
	c := tx.cursor(e.bucket)
	if e.remove {
		return c.walk(func(*page) error { return nil })
	}
	checked := map[uint64]bool{}
	c.onPage = func(c *cursor) error {
		if checked[c.top().id] {
			return nil
		}
		checked[c.top().id] = true
		return c.checkPage()
	}
	return c.checkWrites(e.writes)
}

// checkWrites leads the cursor over the pages that writes, which are sorted, depend on.
func (c *cursor) checkWrites(writes []write) error {
	var key []byte
	for len(writes) > 0 {
		key = appendKey(key[:0], writes[0].space, writes[0].key)
		if err := c.descend(key); err != nil {
			return err
		}
		n, limit := 1, c.limit()
		for n < len(writes) && (limit == nil || writes[n].compare(limit) < 0) {
			n++
		}
		if slices.ContainsFunc(writes[:n], func(w write) bool { return w.state == deleted }) {
			if err := c.visitNeighbours(); err != nil {
				return err
			}
		}
		// A key past the leaf's last belongs here only if the limit is undamaged.
		if leaf := c.top(); leaf.count > 0 && writes[n-1].compare(leaf.key(leaf.count-1)) > 0 {
			if _, err := c.nextLeaf(); err != nil {
				return err
			}
		}
		writes = writes[n:]
	}
	return nil
}

// visitNeighbours visits the pages on both sides of the path, with which bbolt may
// merge a page that has shrunk.
func (c *cursor) visitNeighbours() error {
	side := *c
	side.path = make([]step, 0, len(c.path))
	for level, s := range c.path[:len(c.path)-1] {
		for _, at := range [...]int{s.at - 1, s.at + 1} {
			if at < 0 || at == s.count {
				continue
			}
			side.path = append(side.path[:0], c.path[:level+1]...)
			for side.top().at = at; !side.top().leaf; {
				if err := side.enter(); err != nil {
					return err
				}
				if at < s.at {
					side.top().at = side.top().count - 1
				}
			}
		}
	}
	return nil
}

// checkedPages has a bit for each page that a file had at Open, which is set once the
// page has passed checkPage. Later pages were written by this process.
type checkedPages []atomic.Uint64

func (c *cursor) checkPageOnce() error {
	id, checked := c.top().id, c.tx.file.checked
	if id/64 >= uint64(len(checked)) || checked[id/64].Load()&(1<<(id%64)) != 0 {
		return nil
	}
	err := c.checkPage()
	if err == nil && id != 0 {
		checked[id/64].Or(1 << (id % 64))
	}
	return err
}
