package store

import (
	"fmt"
	"maps"
	"slices"
	"unsafe"

	"go.etcd.io/bbolt"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

var errForeign = fmt.Errorf("%w: %s is not PogoKV's file; choose another directory", fault.ErrInvalid, fileName)

// A pageMap is one bbolt commit's roots and free pages, against which page numbers are
// checked.
//
// A free page keeps its old contents, checksums included, so only the free list can tell
// that a damaged page number leads to stale records. A pageMap never changes.
type pageMap struct {
	id        int
	directory uint64            // The root page of the tree that lists the buckets.
	roots     map[string]uint64 // Each bucket's root page, or 0 if the bucket is inline.
	// rootless has the buckets whose root page was once found free. bbolt may since
	// have filled that page with something else.
	rootless map[string]bool

	freelist       uint64
	freelistHeader [headerBytes]byte
	free           pageSet
	freeErr        error // Why free is empty. Such a file may be read, but not written.
}

// A txn is a bbolt transaction whose pages the store reads by itself, since bbolt's
// cursor checks no count, offset or page number. Its methods must run within catchDamage.
type txn struct {
	*bbolt.Tx
	pageMap *pageMap
	file    *file
	mapping []byte // In a write transaction it is valid only until Commit.
}

// attach prepares tx for reading. It needs beginMu, which keeps the next commit
// from overwriting the meta page.
func (f *file) attach(tx *bbolt.Tx) (*txn, error) {
	info := f.db.Info()
	if info.PageSize != pageBytes {
		return nil, errForeign
	}
	t := &txn{Tx: tx, file: f, pageMap: f.latest}
	id := tx.ID()
	if tx.Writable() {
		id--
	}
	if f.latest != nil && id < f.latest.id {
		return nil, corruptf("its header is damaged") // bbolt has fallen back to the commit before.
	}
	isNew := f.latest == nil || id > f.latest.id
	if isNew {
		if stat, err := f.handle.Stat(); err != nil {
			return nil, err
		} else if stat.Size() < tx.Size() {
			return nil, corruptf("it was cut from at least %d bytes to %d", tx.Size(), stat.Size())
		}
	}
	t.mapping = unsafe.Slice((*byte)(unsafe.Add(nil, info.Data)), tx.Size())
	if isNew {
		if err := t.readVersion(id, f.latest); err != nil {
			return nil, err
		}
		f.latest = t.pageMap
	}
	return t, nil
}

func (t *txn) readVersion(id int, before *pageMap) (err error) {
	meta := t.mapping[id%2*pageBytes+headerBytes:]
	v := &pageMap{id: id, directory: u64(meta[16:]), freelist: u64(meta[32:]), rootless: map[string]bool{}}
	t.pageMap = v
	v.freeErr = catchDamage(t.readFreelist)
	if v.roots, err = t.readRoots(); err != nil {
		return err
	}
	for name, root := range v.roots {
		if v.free.has(root) || before != nil && before.rootless[name] {
			v.rootless[name] = true
		}
	}
	return nil
}

func (t *txn) pageCount() uint64 { return uint64(len(t.mapping) / pageBytes) }

// pageData returns page id with its overflow.
func (t *txn) pageData(id uint64) ([]byte, error) {
	if id < 2 || id >= t.pageCount() {
		return nil, corruptf("page %d is named, but does not exist", id)
	}
	if t.pageMap.free.has(id) {
		return nil, corruptf("page %d is both in use and free", id)
	}
	data := t.mapping[id*pageBytes:]
	size := (1 + u32(data[12:])) * pageBytes
	if size > uint64(len(data)) {
		return nil, corruptf("page %d has the wrong length", id)
	}
	return data[:size:size], nil
}

func (t *txn) readFreelist() error {
	v := t.pageMap
	data, err := t.pageData(v.freelist)
	if err != nil {
		return err
	}
	count, ids := u16(data[10:]), data[headerBytes:]
	if count == 0xffff {
		count, ids = u64(ids), ids[8:]
	}
	// The room to spare bounds the overflow count. bbolt adds up to a page, and sizes
	// the list before it takes the list's own pages out of it.
	pages := uint64(len(data) / pageBytes)
	sound := u64(data) == v.freelist && u16(data[8:]) == freelistPage &&
		count <= uint64(len(ids)/8) && uint64(len(ids))-8*count <= pageBytes+8*(pages+1)
	free, last := newPageSet(t.pageCount()), uint64(1)
	for i := uint64(0); sound && i < count; i++ {
		id := u64(ids[8*i:])
		if sound = last < id && id < t.pageCount() && (id < v.freelist || id >= v.freelist+pages); sound {
			free.add(id)
		}
		last = id
	}
	if !sound {
		return corruptf("the list of free pages is damaged")
	}
	v.free, v.freelistHeader = free, [headerBytes]byte(data)
	return nil
}

// readRoots checks the directory, and returns the root page of each bucket.
func (t *txn) readRoots() (map[string]uint64, error) {
	roots := map[string]uint64{}
	c := t.directory()
	err := c.walk(func(p *page) error {
		for i := 0; p.leaf && i < p.count; i++ {
			name, bucket := p.pair(i)
			if inline := u64(bucket) == 0; inline != (len(bucket) > headerBytes) {
				return corruptf("the entry of bucket %q is damaged", name)
			}
			roots[string(name)] = u64(bucket)
		}
		return nil
	})
	return roots, err
}

// checkShared checks the pages that every commit rewrites.
func (t *txn) checkShared() error {
	v := t.pageMap
	if v.freeErr != nil {
		return v.freeErr
	}
	if [headerBytes]byte(t.mapping[v.freelist*pageBytes:]) != v.freelistHeader {
		return corruptf("the list of free pages is damaged")
	}
	roots, err := t.readRoots()
	if err == nil && !maps.Equal(roots, v.roots) {
		err = corruptf("the list of buckets is damaged")
	}
	return err
}

// buckets returns the names of the buckets, sorted, which puts the tables last.
func (t *txn) buckets() []string { return slices.Sorted(maps.Keys(t.pageMap.roots)) }
