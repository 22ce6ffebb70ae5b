// Package waltest has a disk for the log that can lose power, hang or fail. It
// may import knobs.
package waltest

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/pogokv/pogokv/kv/internal/base/knobs"
)

const sectorBytes = 512

// A Disk lets writes reach their file only when they are synced. Closing a file
// cuts the power: each sector that was not synced lands or not, at random.
type Disk struct {
	mu      sync.Mutex
	random  *rand.Rand // Nil if no sector lands.
	hung    chan struct{}
	failure error
	syncs   int
}

// Tearing returns a disk on which some unsynced sectors land. On the zero Disk
// none do.
func Tearing(seed uint64) *Disk { return &Disk{random: rand.New(rand.NewPCG(seed, 0))} }

// Wrap is for Knobs.WrapLog.
func (d *Disk) Wrap(_ string, f knobs.File) knobs.File { return &file{File: f, disk: d} }

// Hang makes syncs wait until release is called, which may be more than once.
func (d *Disk) Hang() (release func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	hung := make(chan struct{})
	d.hung = hung
	return sync.OnceFunc(func() { close(hung) })
}

// Fail makes syncs return err from now on, even those that hang. Nil mends the disk.
func (d *Disk) Fail(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failure = err
}

// Syncs counts the syncs that have begun.
func (d *Disk) Syncs() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.syncs
}

type file struct {
	knobs.File
	disk    *Disk
	pending []write
}

type write struct {
	data []byte
	at   int64
}

func (f *file) WriteAt(p []byte, at int64) (int, error) {
	f.pending = append(f.pending, write{slices.Clone(p), at})
	return len(p), nil
}

func (f *file) Sync() error {
	d := f.disk
	d.mu.Lock()
	d.syncs++
	hung := d.hung
	d.mu.Unlock()
	if hung != nil {
		<-hung
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.failure != nil {
		return d.failure
	}
	return f.land(func() bool { return true })
}

func (f *file) Close() error {
	d := f.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	return errors.Join(f.land(func() bool { return d.random != nil && d.random.IntN(3) > 0 }), f.File.Close())
}

// land writes runs of the pending sectors for which lands says so.
func (f *file) land(lands func() bool) error {
	pending := f.pending
	f.pending = nil
	for _, w := range pending {
		start := 0
		for end := 0; start < len(w.data); {
			next := min(len(w.data), end+sectorBytes-int((w.at+int64(end))%sectorBytes))
			if end < len(w.data) && lands() {
				end = next
				continue
			}
			if _, err := f.File.WriteAt(w.data[start:end], w.at+int64(start)); err != nil {
				return err
			}
			start, end = next, next
		}
	}
	return nil
}
