package store

import (
	"bytes"
	"encoding/binary"
	"sort"
)

// bbolt's page format, version 2, in the machine's byte order:
//
//	page:    id (8), flags (2), count (2), overflow pages (4), then by flags
//	meta:    16 bytes, root page (8), 8 bytes, freelist page (8), ...
//	branch:  count times key offset (4), key size (4), child page (8)
//	leaf:    count times flags (4), key offset (4), key size (4), value size (4)
//	free:    count page ids (8), rising; if count is 0xffff, the real one comes first
//	bucket:  root page (8), 8 bytes, and a leaf page if the root page is 0
//
// An offset counts from its own element. Keys and values follow the elements in
// order, with no gaps, and a page has no more overflow than they need. The key of
// a branch element is the first key of its child.
const (
	pageBytes    = 4096
	headerBytes  = 16
	elementBytes = 16

	branchPage, leafPage, freelistPage = 0x01, 0x02, 0x10
	bucketElement                      = 0x01
)

func u16(b []byte) uint64 { return uint64(binary.NativeEndian.Uint16(b)) }
func u32(b []byte) uint64 { return uint64(binary.NativeEndian.Uint32(b)) }
func u64(b []byte) uint64 { return binary.NativeEndian.Uint64(b) }

// A page is a branch or a leaf in bbolt's mapping, with its overflow. A damaged
// offset makes its methods index out of range, so they must run within catchDamage.
type page struct {
	id    uint64 // 0 for the leaf of an inline bucket.
	data  []byte // Its capacity is its length.
	count int
	leaf  bool
}

// parsePage checks a page's kind, and its count against the first element, whose
// key starts where the elements end.
func parsePage(id uint64, data []byte) (page, error) {
	kind := u16(data[8:])
	p := page{id: id, data: data, count: int(u16(data[10:])), leaf: kind == leafPage}
	switch {
	case u64(data) != id || !p.leaf && kind != branchPage:
	case p.count == 0:
		if p.leaf && len(bytes.TrimLeft(data[headerBytes:], "\x00")) == 0 {
			return p, nil
		}
	case p.inPlace(0):
		return p, nil
	}
	return page{}, corruptf("page %d has a damaged header", id)
}

func (p *page) element(i int) []byte { return p.data[headerBytes+i*elementBytes:][:elementBytes] }

// span returns where element i's key starts, where its value starts, and where that ends.
func (p *page) span(i int) (key, value, end uint64) {
	at, e := uint64(headerBytes+i*elementBytes), p.element(i)
	if p.leaf {
		key = at + u32(e[4:])
		value = key + u32(e[8:])
		return key, value, value + u32(e[12:])
	}
	key = at + u32(e)
	value = key + u32(e[4:])
	return key, value, value
}

func (p *page) key(i int) []byte {
	key, value, _ := p.span(i)
	return p.data[key:value]
}

func (p *page) pair(i int) (k, v []byte) {
	key, value, end := p.span(i)
	return p.data[key:value], p.data[value:end]
}

func (p *page) child(i int) uint64 { return u64(p.element(i)[8:]) }

// inPlace reports whether element i starts where the one before it ends. A damaged
// offset can point at another record, whose checksums would pass.
func (p *page) inPlace(i int) bool {
	want := uint64(headerBytes + p.count*elementBytes)
	if i > 0 {
		_, _, want = p.span(i - 1)
	}
	start, _, _ := p.span(i)
	return start == want
}

// search returns the first element of a leaf that is not below key, or the element
// of a branch whose child would hold key.
func (p *page) search(key []byte) int {
	if p.leaf {
		return sort.Search(p.count, func(i int) bool { return bytes.Compare(p.key(i), key) >= 0 })
	}
	return sort.Search(p.count-1, func(i int) bool { return bytes.Compare(p.key(i+1), key) > 0 })
}

// checkLayout checks every element's place and order, and the overflow count. All
// keys must be below limit, unless that is nil.
func (p *page) checkLayout(limit []byte) error {
	var last []byte
	end := uint64(headerBytes)
	for i := range p.count {
		if !p.inPlace(i) {
			return corruptf("page %d is malformed", p.id)
		}
		key := p.key(i)
		if bytes.Compare(last, key) >= 0 {
			return corruptf("the keys in page %d are out of order", p.id)
		}
		last = key
	}
	if limit != nil && bytes.Compare(last, limit) >= 0 {
		return corruptf("the keys in page %d are out of order", p.id)
	}
	if p.count > 0 {
		_, _, end = p.span(p.count - 1)
	}
	if p.id != 0 {
		end = (end + pageBytes - 1) / pageBytes * pageBytes
	}
	if end != uint64(len(p.data)) {
		return corruptf("page %d has the wrong length", p.id)
	}
	return nil
}

// A pageSet has a bit for each page of a file.
type pageSet []uint64

func newPageSet(pages uint64) pageSet { return make(pageSet, pages/64+1) }

func (s pageSet) has(id uint64) bool { return id/64 < uint64(len(s)) && s[id/64]&(1<<(id%64)) != 0 }
func (s pageSet) add(id uint64)      { s[id/64] |= 1 << (id % 64) }
