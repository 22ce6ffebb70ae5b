package faulty

import (
	"errors"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/disk/vfs"
)

const sectorBytes = 512

// A file holds writes back from the real file until they are synced.
type file struct {
	real     vfs.File
	disk     *Disk
	unsynced []write
}

type write struct {
	data   []byte
	offset int64
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	f.unsynced = append(f.unsynced, write{slices.Clone(p), offset})
	return len(p), nil
}

func (f *file) Sync() error {
	bytes := 0
	for _, w := range f.unsynced {
		bytes += len(w.data)
	}
	if err := f.disk.awaitSync(bytes); err != nil {
		return err
	}
	for _, w := range f.unsynced {
		if _, err := f.real.WriteAt(w.data, w.offset); err != nil {
			return err
		}
	}
	f.unsynced = nil
	return f.real.Sync()
}

func (f *file) WriteSynced(p []byte, offset int64, wait vfs.Wait) (err error) {
	f.disk.countSync(wait)
	if f.disk.BeforeSync != nil {
		err = f.disk.BeforeSync()
	}
	if err == nil {
		err = f.disk.awaitSync(len(p))
	}
	if err != nil {
		f.unsynced = append(f.unsynced, write{slices.Clone(p), offset})
		return err
	}
	// What p overwrites cannot come back in a power loss.
	f.unsynced = slices.DeleteFunc(f.unsynced, func(w write) bool {
		return w.offset >= offset && w.offset+int64(len(w.data)) <= offset+int64(len(p))
	})
	return f.real.WriteSynced(p, offset, wait)
}

// Close writes the unsynced sectors that survive a power loss.
func (f *file) Close() (err error) {
	for _, w := range f.unsynced {
		for len(w.data) > 0 && err == nil {
			n := min(len(w.data), sectorBytes-int(w.offset%sectorBytes))
			if f.disk.survives() {
				_, err = f.real.WriteAt(w.data[:n], w.offset)
			}
			w = write{w.data[n:], w.offset + int64(n)}
		}
	}
	f.unsynced = nil
	return errors.Join(err, f.real.Close())
}
