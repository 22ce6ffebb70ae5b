package store

import (
	"encoding/binary"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// loopedFile returns a data file whose nest 0 has three levels, and in which the
// last leaf's place is taken by the root.
func loopedFile(t *testing.T) ([]byte, contents) {
	s, c := mustOpen(t, Options{}), numbered(1000, 900)
	bucket := install(t, s, 0, c).bucket
	var root uint64
	check(t, s.file.Load().view(func(tx *bbolt.Tx) error {
		root = uint64(tx.Bucket([]byte(bucket)).Root())
		return nil
	}))
	check(t, s.Close())
	file := readFile(t, s.opts.Dir)
	lastChild := func(id uint64) []byte {
		page := file[id*pageBytes:]
		if u16(page[8:]) != branchPage {
			t.Fatalf("page %d is not a branch", id)
		}
		return page[headerBytes+(u16(page[10:])-1)*elementBytes+8:]
	}
	binary.NativeEndian.PutUint64(lastChild(u64(lastChild(root))), root)
	return file, c
}

func TestTableWhosePagesLoopIsDamagedAndCanBeReplaced(t *testing.T) {
	t.Parallel()
	file, c := loopedFile(t)
	s := mustOpen(t, Options{Dir: dirWith(t, file)})
	_, _, err := s.Tables()[0].Get('c', key(999))
	wantError(t, err, fault.ErrCorrupt)
	_, err = readTable(s.Tables()[0])
	wantError(t, err, fault.ErrCorrupt)
	wantError(t, s.Compact(t.Context()), fault.ErrCorrupt)

	wantContents(t, install(t, s, 0, c), c)
	check(t, s.Close())
	s = mustOpen(t, s.opts)
	check(t, s.Compact(t.Context()))
	check(t, s.Verify(t.Context()))
	wantContents(t, s.Tables()[0], c)
}

func TestFlushIntoALoopStopsTheStore(t *testing.T) {
	t.Parallel()
	file, _ := loopedFile(t)
	s := mustOpen(t, Options{Dir: dirWith(t, file)})
	setAll(s.Tables()[0], contents{"c" + key(999): "new"})
	wantError(t, s.Flush(t.Context()), fault.ErrCorrupt)
}
