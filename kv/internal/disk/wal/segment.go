package wal

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/vfs"
)

const (
	segmentSuffix = ".log"
	// draftName is the segment being made. It takes its number once synced.
	draftName = "next.tmp"
)

// A segment is one file of the log.
type segment struct {
	number uint64
	segmentSeal
	size int
}

// A folder holds the segments.
type folder struct {
	dir string
	fs  vfs.FS
}

func (f folder) path(number uint64) string {
	return filepath.Join(f.dir, fmt.Sprintf("%016x%s", number, segmentSuffix))
}

// list returns the numbers of the segments, rising.
func (f folder) list() ([]uint64, error) {
	files, err := f.fs.ReadDir(f.dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	var numbers []uint64
	for _, file := range files {
		n, err := strconv.ParseUint(strings.TrimSuffix(file.Name(), segmentSuffix), 16, 64)
		if err == nil && file.Name() == filepath.Base(f.path(n)) {
			numbers = append(numbers, n)
		}
	}
	return numbers, err
}

// create makes a zeroed segment.
func (f folder) create(number uint64, size int) (segment, error) {
	return f.finishDraft(number, size, true)
}

// reuse makes a segment of one that was cut, which saves filling a new file with zeros.
// The new salt makes the old batches in it invalid.
func (f folder) reuse(old segment, number uint64) (segment, error) {
	if err := f.fs.Rename(f.path(old.number), filepath.Join(f.dir, draftName)); err != nil {
		return f.create(number, old.size)
	}
	return f.finishDraft(number, old.size, false)
}

// finishDraft makes the draft a segment that survives a crash whole or not at all.
func (f folder) finishDraft(number uint64, size int, fresh bool) (segment, error) {
	s := segment{number: number, segmentSeal: segmentSeal{version, ident.Random()}, size: size}
	draft, flag := filepath.Join(f.dir, draftName), os.O_WRONLY
	if fresh {
		flag |= os.O_CREATE | os.O_TRUNC
	}
	file, err := f.fs.OpenFile(draft, flag)
	if err != nil {
		return s, err
	}
	if _, err = file.WriteAt(segmentHeader(s.segmentSeal, size), 0); err == nil && fresh {
		err = writeZeros(file, headerSize, size)
	}
	if err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = f.fs.Rename(draft, f.path(number))
	}
	if err != nil {
		_ = f.fs.Remove(draft) // On a full disk, this is the room needed to reopen.
		return s, err
	}
	return s, f.fs.SyncDir(f.dir)
}

func (f folder) open(number uint64) (vfs.File, error) {
	return f.fs.OpenFile(f.path(number), os.O_RDWR)
}

func writeZeros(w io.WriterAt, from, to int) error {
	// Larger writes make the kernel cache larger pages, each of which it would
	// write out whole for the smallest batch.
	const page = 4 << 10
	var zeros [page]byte
	for from < to {
		n, err := w.WriteAt(zeros[:min(to-from, page-from%page)], int64(from))
		if err != nil {
			return err
		}
		from += n
	}
	return nil
}
