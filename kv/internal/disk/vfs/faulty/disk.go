// Package faulty has a disk for tests that can lose power, be slow, hang or fail.
// Its files are real, and a write that succeeds takes the same path as without
// it, io_uring included.
package faulty

import (
	"math/rand/v2"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/disk/vfs"
)

// A Disk lets writes reach their file only when they are synced. Closing a file
// cuts its power: each sector that was not synced is written or lost. On the zero
// Disk all of them are lost.
type Disk struct {
	vfs.OS
	// BeforeSync, if set, is called in the middle of each WriteSynced. If it
	// returns an error, the bytes are left written but not synced.
	BeforeSync func() error

	mu      sync.Mutex
	random  *rand.Rand // Picks the unsynced sectors that survive. Nil if none do.
	delay   func(bytes int) time.Duration
	hung    chan struct{}
	failure error
	syncs   int
	polls   int
}

// Tearing returns a disk on which some unsynced sectors survive a power loss.
func Tearing(seed uint64) *Disk { return &Disk{random: rand.New(rand.NewPCG(seed, 0))} }

// OpenFile implements vfs.FS.
func (d *Disk) OpenFile(path string, flag int) (vfs.File, error) {
	f, err := d.OS.OpenFile(path, flag)
	if err != nil {
		return nil, err
	}
	return &file{real: f, disk: d}, nil
}

// Slow makes a sync of so many bytes take as long as delay says. Nil ends that.
func (d *Disk) Slow(delay func(bytes int) time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.delay = delay
}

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

// Syncs counts the calls of WriteSynced that have begun.
func (d *Disk) Syncs() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.syncs
}

// Polls counts those calls of WriteSynced that asked for vfs.Poll.
func (d *Disk) Polls() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.polls
}

func (d *Disk) countSync(wait vfs.Wait) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.syncs++
	if wait == vfs.Poll {
		d.polls++
	}
}

// awaitSync takes as long as a sync of so many bytes, and returns its result.
func (d *Disk) awaitSync(bytes int) error {
	d.mu.Lock()
	delay, hung := d.delay, d.hung
	d.mu.Unlock()
	if delay != nil {
		time.Sleep(delay(bytes))
	}
	if hung != nil {
		<-hung
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.failure
}

// survives decides the fate of one unsynced sector in a power loss.
func (d *Disk) survives() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.random != nil && d.random.IntN(3) > 0
}
