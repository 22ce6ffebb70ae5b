package faulttest

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pogokv/pogokv/kv"
)

// A stoppedNode is the files of a lone node, and the cells that they hold.
type stoppedNode struct {
	files map[string][]byte // By path within the directory.
	cells map[string]kv.Cell
	keys  []string // Sorted.
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFiles(t *testing.T, dir string) map[string][]byte {
	files := map[string][]byte{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			files[path], err = os.ReadFile(filepath.Join(dir, path))
		}
		return err
	}))
	return files
}

// newStoppedNode leaves older values of all keys in free pages, and has large values
// in overflow pages. The registry and the node's own records are small enough to be inline.
func newStoppedNode(t *testing.T) *stoppedNode {
	n, dir := &stoppedNode{cells: map[string]kv.Cell{}}, t.TempDir()
	for round := range 2 {
		db, err := kv.Open(t.Context(), kv.Config{Dir: dir, Nests: 2})
		must(t, err)
		var ops []kv.Op
		for i := range 150 {
			size := 60
			if i%75 == 40 {
				size = 2 * page
			}
			ops = append(ops, kv.PutOp(shelfKey(i), noise(i+1000*round, size)))
		}
		_, err = db.Batch(t.Context(), ops)
		must(t, err)
		for c, err := range db.Scan(t.Context(), kv.Range{}) {
			must(t, err)
			n.cells[c.Key] = c
		}
		must(t, db.Close())
	}
	n.files, n.keys = readFiles(t, dir), slices.Sorted(maps.Keys(n.cells))
	return n
}

// A place is a run of bytes in a file.
type place struct {
	path     string
	from, to int
}

// places sorts the bytes of the files by what they hold. Zeros at the end of a page or
// segment are left out, since most flips would fall there and change nothing.
func (n *stoppedNode) places() map[string][]place {
	all := map[string][]place{}
	add := func(kind, path string, from, size int) {
		used := len(bytes.TrimRight(n.files[path][from:from+size], "\x00"))
		all[kind] = append(all[kind], place{path, from, from + min(size, used+8)})
	}
	for path, data := range n.files {
		if path != cellsFile {
			add("log", path, 0, len(data))
			continue
		}
		for at := 0; at < len(data); at += page {
			p := data[at : at+page]
			switch kind := binary.NativeEndian.Uint16(p[8:]); {
			case binary.NativeEndian.Uint64(p) != uint64(at/page):
				if len(bytes.TrimLeft(p, "\x00")) > 0 {
					add("overflow", path, at, page)
				}
			case kind == 0x04:
				add("meta", path, at, page)
			case kind == 0x10:
				add("freelist", path, at, page)
			case kind == 0x01:
				add("branch", path, at, page)
			case bytes.Contains(p, []byte("pogokv")):
				add("directory and inline buckets", path, at, page)
			default:
				add("leaf", path, at, page)
			}
		}
	}
	return all
}

// copyWithFlip writes the files to a new directory, with one bit flipped.
func (n *stoppedNode) copyWithFlip(t *testing.T, path string, bit int) (dir string) {
	dir = t.TempDir()
	for p, data := range n.files {
		if p == path {
			data = bytes.Clone(data)
			data[bit/8] ^= 1 << (bit % 8)
		}
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, p)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, p), data, 0o600))
	}
	return dir
}

// use returns the errors of every kind of call, among them one for each wrong answer.
func (n *stoppedNode) use(ctx context.Context, db *kv.DB) (errs []error) {
	judge := func(what string, right bool, err error) {
		if err == nil {
			err = unless(right, "a wrong answer")
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", what, err))
		}
	}
	isRight := func(c kv.Cell, key string) bool {
		return c.Key == key && bytes.Equal(c.Value, n.cells[key].Value) && c.Version == n.cells[key].Version
	}
	for _, key := range n.keys {
		c, err := db.Get(ctx, key)
		judge("get "+key, isRight(c, key), err)
	}
	scanned, failed := 0, error(nil)
	for c, err := range db.Scan(ctx, kv.Range{}) {
		if failed = err; err == nil {
			judge("scan", scanned < len(n.keys) && isRight(c, n.keys[scanned]), nil)
			scanned++
		}
	}
	judge("the scan's length", scanned == len(n.keys), failed)
	count, err := db.Count(ctx, kv.Range{})
	judge("count", count == len(n.keys), err)
	backup, err := db.Backup(ctx, new(bytes.Buffer))
	judge("backup", backup.Cells == len(n.keys), err)

	var ops []kv.Op
	for _, key := range n.keys {
		ops = append(ops, kv.PutOp(key, []byte("never"), kv.IfAbsent()), kv.PutOp(key, []byte("new"), kv.IfVersion(n.cells[key].Version)))
	}
	results, _ := db.Batch(ctx, ops) // Each result has its own error.
	judge("batch", len(results) == len(ops), nil)
	for i, r := range results {
		if failed := errors.Is(r.Err, kv.ErrConditionFailed); failed || r.Err == nil {
			judge("conditional put of "+n.keys[i/2], failed == (i%2 == 0), nil)
		} else {
			judge("conditional put", false, r.Err)
		}
	}
	judge("close", true, db.Close())
	return errs
}

func TestFlippedBitInAStoppedNodeGivesNoWrongAnswer(t *testing.T) {
	t.Parallel()
	const flipsOfEachKind = 25
	n := newStoppedNode(t)
	places := n.places()
	if len(places) != 7 {
		t.Fatalf("the files have only %v", slices.Collect(maps.Keys(places)))
	}
	r, noticed := rand.New(rand.NewPCG(7, 0)), 0
	for _, kind := range slices.Sorted(maps.Keys(places)) {
		for range flipsOfEachKind {
			p := places[kind][r.IntN(len(places[kind]))]
			bit := 8*p.from + r.IntN(8*(p.to-p.from))
			dir := n.copyWithFlip(t, p.path, bit)
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			db, err := kv.Open(ctx, kv.Config{Dir: dir})
			errs := []error{err}
			if err == nil {
				errs = n.use(ctx, db)
			}
			cancel()
			noticed += min(len(errs), 1)
			for _, err := range errs {
				// A damaged format number may be that of a later release.
				if !errors.Is(err, kv.ErrCorrupt) && !strings.Contains(err.Error(), "has format") {
					t.Fatalf("bit %d of %s (%s): %v", bit, p.path, kind, err)
				}
			}
			must(t, os.RemoveAll(dir))
		}
	}
	if noticed < flipsOfEachKind {
		t.Errorf("only %d flips mattered", noticed)
	}
}
