package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"

	"go.etcd.io/bbolt"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// Verify checks bbolt's structure: every page is well formed, in key order, and
// either used once or free. Checksums are the business of View.Each.
//
// It reads the pages itself. bbolt's own check follows damaged offsets through
// the mapping in a goroutine of its own, where a fault would end the process.
func (s *Store) Verify(ctx context.Context) error {
	v, p, err := s.pinPages()
	if err != nil {
		return err
	}
	defer v.Close()
	err = p.check(ctx)
	if s.ctx.Err() != nil {
		return fault.ErrClosed
	}
	return err
}

// pinPages returns the current pages, and a view that keeps them from reuse.
func (s *Store) pinPages() (*View, *pages, error) {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	v, err := s.node.View()
	if err != nil {
		return nil, nil, err
	}
	var p *pages
	f := s.file.Load()
	err = f.view(func(tx *bbolt.Tx) (err error) {
		p, err = f.pages(tx)
		return err
	})
	if err != nil {
		v.Close()
		return nil, nil, err
	}
	return v, p, nil
}

// bbolt's page format, version 2, in the machine's byte order:
//
//	page:    id (8), flags (2), count (2), overflow pages (4), then by flags
//	meta:    16 bytes, root page (8), 8 bytes, freelist page (8), ...
//	branch:  count times key offset (4), key size (4), child page (8)
//	leaf:    count times flags (4), key offset (4), key size (4), value size (4)
//	free:    count page ids (8); if count is 0xffff, the real one comes first
//	bucket:  root page (8), 8 bytes, and a leaf page if the root page is 0
const (
	headerBytes  = 16
	elementBytes = 16

	branchPage, leafPage, freelistPage = 0x01, 0x02, 0x10
	bucketElement                      = 0x01

	// maxDepth is far beyond any real tree, and bounds the walk of a damaged one.
	maxDepth = 64
)

// pages is one version of a bbolt file, read without trusting any of it.
type pages struct {
	r                    io.ReaderAt
	size, count          uint64
	rootPage, freelistAt uint64
	seen                 []uint64 // A bit for each page.
	skipTables           bool
}

// pages describes the version that tx reads, which must be the latest.
func (f *file) pages(tx *bbolt.Tx) (*pages, error) {
	info, err := f.handle.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() < tx.Size() {
		return nil, corruptf("it was cut from at least %d bytes to %d", tx.Size(), info.Size())
	}
	size := int64(f.db.Info().PageSize)
	var meta [headerBytes + 40]byte
	if _, err := f.handle.ReadAt(meta[:], int64(tx.ID()%2)*size); err != nil {
		return nil, err
	}
	return &pages{
		r: f.handle, size: uint64(size), count: uint64(tx.Size() / size),
		rootPage: u64(meta[headerBytes+16:]), freelistAt: u64(meta[headerBytes+32:]),
	}, nil
}

func u16(b []byte) uint64 { return uint64(binary.NativeEndian.Uint16(b)) }
func u32(b []byte) uint64 { return uint64(binary.NativeEndian.Uint32(b)) }
func u64(b []byte) uint64 { return binary.NativeEndian.Uint64(b) }

func (p *pages) check(ctx context.Context) error {
	if err := p.checkFreelist(); err != nil {
		return err
	}
	if err := p.checkTree(ctx, p.rootPage, nil, nil, 0); err != nil {
		return err
	}
	for id := uint64(2); id < p.count; id++ {
		if p.seen[id/64]&(1<<(id%64)) == 0 {
			return corruptf("page %d is neither used nor free", id)
		}
	}
	return nil
}

// claim accounts for a page.
func (p *pages) claim(id uint64) error {
	if id < 2 || id >= p.count {
		return corruptf("page %d is named, but does not exist", id)
	}
	if p.seen == nil {
		p.seen = make([]uint64, p.count/64+1)
	}
	if p.seen[id/64]&(1<<(id%64)) != 0 {
		return corruptf("page %d is named twice", id)
	}
	p.seen[id/64] |= 1 << (id % 64)
	return nil
}

// read claims and returns a page, with its overflow.
func (p *pages) read(id uint64) ([]byte, error) {
	if err := p.claim(id); err != nil {
		return nil, err
	}
	page, err := p.readSpan(id, 1)
	if err != nil {
		return nil, err
	}
	if u64(page) != id {
		return nil, corruptf("page %d has a damaged header", id)
	}
	overflow := u32(page[12:])
	if overflow == 0 {
		return page, nil
	}
	for i := range overflow {
		if err := p.claim(id + 1 + i); err != nil {
			return nil, err
		}
	}
	return p.readSpan(id, 1+overflow)
}

func (p *pages) readSpan(id, n uint64) ([]byte, error) {
	b := make([]byte, n*p.size)
	_, err := p.r.ReadAt(b, int64(id*p.size))
	if errors.Is(err, io.EOF) {
		err = corruptf("it is cut short at page %d", id)
	}
	return b, err
}

func (p *pages) checkFreelist() error {
	page, err := p.read(p.freelistAt)
	if err != nil {
		return err
	}
	count, ids := u16(page[10:]), page[headerBytes:]
	if count == 0xffff {
		count, ids = u64(ids), ids[8:]
	}
	if u16(page[8:]) != freelistPage || count > uint64(len(ids)/8) {
		return corruptf("the list of free pages is damaged")
	}
	for i := range count {
		if err := p.claim(u64(ids[8*i:])); err != nil {
			return err
		}
	}
	return nil
}

// checkTree walks the tree at page id, whose keys must lie in [low, high).
func (p *pages) checkTree(ctx context.Context, id uint64, low, high []byte, depth int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	page, err := p.read(id)
	if err != nil {
		return err
	}
	return p.checkNode(ctx, id, page, low, high, depth)
}

func (p *pages) checkNode(ctx context.Context, id uint64, page, low, high []byte, depth int) error {
	elements, ok := parseNode(page)
	if !ok || depth > maxDepth {
		return corruptf("page %d is malformed", id)
	}
	for i, e := range elements {
		next := high
		if i+1 < len(elements) {
			next = elements[i+1].key
		}
		if bytes.Compare(e.key, low) < 0 || next != nil && bytes.Compare(e.key, next) >= 0 {
			return corruptf("the keys in page %d are out of order", id)
		}
		var err error
		switch {
		case u16(page[8:]) == branchPage:
			err = p.checkTree(ctx, e.child, e.key, next, depth+1)
		case e.bucket == nil || p.skipTables && isTable(e.key):
		case u64(e.bucket) != 0:
			err = p.checkTree(ctx, u64(e.bucket), nil, nil, depth+1)
		default:
			err = p.checkNode(ctx, id, e.bucket[headerBytes:], nil, nil, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// An element is one item of a branch or leaf page.
type element struct {
	key    []byte
	child  uint64 // In a branch.
	bucket []byte // In a leaf, if the value is a bucket.
}

func parseNode(page []byte) ([]element, bool) {
	if len(page) < headerBytes {
		return nil, false
	}
	kind, count := u16(page[8:]), u16(page[10:])
	free := headerBytes + count*elementBytes // Keys and values follow with no gaps.
	if free > uint64(len(page)) || kind != leafPage && (kind != branchPage || count == 0) {
		return nil, false
	}
	if count == 0 {
		return nil, len(bytes.TrimLeft(page[headerBytes:], "\x00")) == 0
	}
	elements := make([]element, count)
	for i := range count {
		at := headerBytes + i*elementBytes
		raw := page[at:]
		start, keyLen, valueLen := at+u32(raw), u32(raw[4:]), uint64(0)
		if kind == leafPage {
			start, keyLen, valueLen = at+u32(raw[4:]), u32(raw[8:]), u32(raw[12:])
		}
		if keyLen == 0 || start != free || start+keyLen+valueLen > uint64(len(page)) {
			return nil, false
		}
		free = start + keyLen + valueLen
		e := &elements[i]
		e.key = page[start : start+keyLen]
		if kind == branchPage {
			e.child = u64(raw[8:])
		} else if u32(raw)&bucketElement != 0 {
			if e.bucket = page[start+keyLen : free]; valueLen < headerBytes {
				return nil, false
			}
		}
	}
	return elements, true
}
