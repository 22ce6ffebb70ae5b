package backup

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// spoolMemory is how much a spool collects before it writes to its file.
const spoolMemory = 4 << 20

// A spool puts bytes aside, in a file that no crash can leave behind.
type spool struct {
	dir    string
	spare  func() int64 // The disk space that the node can do without.
	buffer bytes.Buffer
	file   *os.File
}

func (s *spool) Write(p []byte) (n int, err error) {
	if s.buffer.Len()+len(p) > spoolMemory {
		if err := s.spill(); err != nil {
			return 0, err
		}
	}
	return s.buffer.Write(p)
}

func (s *spool) spill() (err error) {
	if s.spare() < int64(s.buffer.Len()) {
		return fmt.Errorf("%w: a backup needs room in %s for a compressed copy of the cells that this node keeps; free some", fault.ErrNoSpace, s.dir)
	}
	if s.file == nil {
		if s.file, err = createFleeting(filepath.Join(s.dir, fmt.Sprintf("spool-%016x", ident.Random()))); err != nil {
			return err
		}
	}
	_, err = s.buffer.WriteTo(s.file)
	return err
}

func (s *spool) drain(out io.Writer) (err error) {
	if s.file != nil {
		if _, err = s.file.Seek(0, io.SeekStart); err == nil {
			_, err = io.Copy(out, s.file)
		}
	}
	if err == nil {
		_, err = s.buffer.WriteTo(out)
	}
	return err
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // Nothing in it is of any more use.
	}
}
