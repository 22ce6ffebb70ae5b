package store

import (
	"bytes"
	"slices"
)

// maxDepth is far beyond any real tree, and ends the descent of one that loops.
const maxDepth = 64

// A cursor reads one of bbolt's trees, and gives ErrCorrupt rather than pass over a
// record. Only records have checksums, so the rest is checked by what a tree says
// twice: a child starts with the key that its parent has for it, all leaves lie at
// one depth, and each element starts where the one before it ends. That takes a few
// comparisons for each page. A cursor's methods must run within catchDamage.
type cursor struct {
	tx     *txn
	bucket string // Empty for the directory.
	table  bool
	path   []step // From the root down.
	// onPage, if not nil, is called for each page that has been added to path.
	onPage func(*cursor) error
}

// A step is a page, and the element of it at which a cursor is.
type step struct {
	page
	at int
}

// directory returns a cursor over the list of buckets.
func (t *txn) directory() *cursor { return &cursor{tx: t} }

func (t *txn) cursor(bucket string) *cursor {
	return &cursor{tx: t, bucket: bucket, table: isTable([]byte(bucket))}
}

func (c *cursor) top() *step { return &c.path[len(c.path)-1] }

func (c *cursor) readPage(id uint64) (page, error) {
	if c.table && c.tx.file.disputed.has(id) {
		return page{}, corruptf("page %d is named twice", id)
	}
	data, err := c.tx.pageData(id)
	if err != nil {
		return page{}, err
	}
	return parsePage(id, data)
}

func (c *cursor) readChild(parent *page, i int) (page, error) {
	p, err := c.readPage(parent.child(i))
	if err == nil && (p.count == 0 || !bytes.Equal(p.key(0), parent.key(i))) {
		err = corruptf("page %d does not start with the key that page %d has for it", p.id, parent.id)
	}
	return p, err
}

func (c *cursor) readRoot() (page, error) {
	v := c.tx.pageMap
	root, listed := v.roots[c.bucket]
	switch {
	case c.bucket == "":
		return c.readPage(v.directory)
	case !listed || v.rootless[c.bucket]:
		return page{}, corruptf("bucket %q is missing", c.bucket)
	case root != 0:
		return c.readPage(root)
	}
	d, name := c.tx.directory(), []byte(c.bucket)
	if err := d.descend(name); err != nil {
		return page{}, err
	}
	if leaf := d.top(); leaf.at < leaf.count {
		if k, v := leaf.pair(leaf.at); bytes.Equal(k, name) && leaf.inPlace(leaf.at) {
			return parsePage(0, slices.Clip(v[headerBytes:]))
		}
	}
	return page{}, corruptf("bucket %q is missing", c.bucket)
}

func (c *cursor) push(p page) error {
	if len(c.path) == maxDepth {
		return corruptf("the pages above page %d form a loop", p.id)
	}
	c.path = append(c.path, step{page: p})
	if c.onPage != nil {
		return c.onPage(c)
	}
	return nil
}

// enter moves down to the child at which the cursor is.
func (c *cursor) enter() error {
	p, err := c.readChild(&c.top().page, c.top().at)
	if err != nil {
		return err
	}
	return c.push(p)
}

// descend moves to the leaf in which key belongs, and there to the first element
// that is not below key. That may be one past the last.
func (c *cursor) descend(key []byte) error {
	root, err := c.readRoot()
	if err != nil {
		return err
	}
	return c.descendFrom(root, key)
}

func (c *cursor) descendFrom(root page, key []byte) (err error) {
	c.path = c.path[:0]
	for err = c.push(root); err == nil; err = c.enter() {
		s := c.top()
		if s.at = s.search(key); s.leaf {
			break
		}
	}
	return err
}

// nextLeaf moves to the start of the next leaf, and reports whether there is one.
func (c *cursor) nextLeaf() (bool, error) {
	depth := len(c.path)
	level := c.levelWithMore()
	if level < 0 {
		return false, c.checkLastDepth()
	}
	c.path = c.path[:level+1]
	for c.top().at++; !c.top().leaf; {
		if err := c.enter(); err != nil {
			return false, err
		}
	}
	if len(c.path) != depth {
		return false, corruptf("page %d lies at another depth than the leaf before it", c.top().id)
	}
	return true, nil
}

// levelWithMore returns the lowest step above the top one that is not at its last
// element, or -1.
func (c *cursor) levelWithMore() int {
	level := len(c.path) - 2
	for level >= 0 && c.path[level].at == c.path[level].count-1 {
		level--
	}
	return level
}

// checkLastDepth compares the last leaf with the first, since it has no next one. A
// page number that skips a level would hide the end of the tree.
func (c *cursor) checkLastDepth() error {
	if len(c.path) == 1 {
		return nil
	}
	first := cursor{tx: c.tx, bucket: c.bucket, table: c.table}
	// Damage on the way to the first leaf is for those who read there.
	if catchDamage(func() error { return first.descend(nil) }) == nil && len(first.path) != len(c.path) {
		return corruptf("page %d lies at another depth than the first leaf", c.top().id)
	}
	return nil
}

// limit returns the first key after the top page, or nil if there is none.
func (c *cursor) limit() []byte {
	if level := c.levelWithMore(); level >= 0 {
		return c.path[level].key(c.path[level].at + 1)
	}
	return nil
}

// seek moves to the first record that is not below key, and returns it, or nil at
// the end. A binary search that a damaged key leads astray ends next to that key,
// so unless key itself is found, the keys on both sides are checked. The caller
// checks the value.
func (c *cursor) seek(key []byte) (k, v []byte, err error) {
	if err := c.descend(key); err != nil {
		return nil, nil, err
	}
	s := c.top()
	if s.at < s.count {
		if k, v = s.pair(s.at); bytes.Equal(k, key) && s.inPlace(s.at) {
			return k, v, nil
		}
	}
	if s.at > 0 {
		if _, _, err := c.record(s.at - 1); err != nil {
			return nil, nil, err
		}
	}
	return c.current()
}

// next moves to the next record, and returns it as seek does.
func (c *cursor) next() (k, v []byte, err error) {
	c.top().at++
	return c.current()
}

// prev moves to the record before the one at which the cursor is, and returns it as seek
// does. After a seek that found nothing, that is the last record.
func (c *cursor) prev() (k, v []byte, err error) {
	if c.top().at == 0 {
		if more, err := c.prevLeaf(); !more {
			return nil, nil, err
		}
	} else {
		c.top().at--
	}
	return c.record(c.top().at)
}

// prevLeaf moves to the last element of the leaf before, and reports whether there is one.
func (c *cursor) prevLeaf() (bool, error) {
	depth := len(c.path)
	level := depth - 2
	for level >= 0 && c.path[level].at == 0 {
		level--
	}
	if level < 0 {
		return false, nil
	}
	c.path = c.path[:level+1]
	for c.top().at--; !c.top().leaf; c.top().at = c.top().count - 1 {
		if err := c.enter(); err != nil {
			return false, err
		}
	}
	if len(c.path) != depth {
		return false, corruptf("page %d lies at another depth than the leaf after it", c.top().id)
	}
	return true, nil
}

func (c *cursor) current() (k, v []byte, err error) {
	if s := c.top(); s.at >= s.count {
		if more, err := c.nextLeaf(); !more {
			return nil, nil, err
		}
	}
	return c.record(c.top().at)
}

// record returns element i of the current leaf, if its key is sound.
func (c *cursor) record(i int) (k, v []byte, err error) {
	p := &c.top().page
	if k, v = p.pair(i); !p.inPlace(i) || c.hasSums() && !keyIntact(k, v) {
		return nil, nil, corruptf("a key in page %d is damaged", p.id)
	}
	return k, v, nil
}

func (c *cursor) hasSums() bool { return c.table || c.bucket == nodeBucket }
