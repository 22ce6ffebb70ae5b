package story

import (
	"errors"
	"os"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/disk/vfs/faulty"
	"github.com/pogokv/pogokv/kv/kvtest"
)

// ErrPowerCut is why a node stops when its power is cut.
var ErrPowerCut = errors.New("the power was cut")

// A sync takes time, or no crash could ever fall in the middle of one.
const fastestSync, slowestSync = 100 * time.Microsecond, 2 * time.Millisecond

// A machine is what one start of a member runs on.
type machine struct {
	disk *faulty.Disk
	off  atomic.Bool

	reads, flushes gate // Of bbolt.
}

// cutPower makes every later sync and named step fail, so nothing more is stored.
func (m *machine) cutPower() {
	m.off.Store(true)
	m.disk.Fail(ErrPowerCut)
}

// boot gives node i a new machine. Half of the disks drop what is not synced when
// the power goes, and half tear it.
func (c *Cluster) boot(i int, h *kvtest.Hooks) {
	m := &machine{disk: new(faulty.Disk)}
	if c.random()%2 == 0 {
		m.disk = faulty.Tearing(c.random())
	}
	m.disk.Slow(c.UsualSyncTime)
	h.Disk, h.Random, h.FreeSpace = m.disk, c.random, func() uint64 { return 1 << 40 }
	h.SegmentBytes, h.BeforeRead = 1<<20, m.reads.pass
	h.Point = func(name string) error {
		if name == "flush/before-commit" {
			m.flushes.pass()
		}
		if !m.off.Load() && c.options.Point != nil && c.options.Point(i, name) != nil {
			m.cutPower()
		}
		if m.off.Load() {
			return ErrPowerCut
		}
		return nil
	}
	m.disk.BeforeSync = func() error { return h.At("log/before-sync") }
	c.mu.Lock()
	defer c.mu.Unlock()
	c.machines[i] = m
}

func (c *Cluster) random() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.dice.Uint64()
}

// UsualSyncTime is the delay of a sound disk, for faulty.Disk.Slow.
func (c *Cluster) UsualSyncTime(int) time.Duration {
	return fastestSync + time.Duration(c.random()%uint64(slowestSync-fastestSync))
}

func (c *Cluster) machine(i int) *machine {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.machines[i]
}

// Disk returns the disk under the log of node i, which lasts until its next start.
func (c *Cluster) Disk(i int) *faulty.Disk { return c.machine(i).disk }

// CutPower makes the nodes store nothing more from this instant. Unlike Crash it
// does not wait, so Options.Point may call it.
func (c *Cluster) CutPower(nodes ...int) {
	for _, i := range nodes {
		if m := c.machine(i); m != nil {
			m.cutPower()
		}
	}
}

// Crash cuts the power of the nodes at one instant, and waits until they have stopped.
func (c *Cluster) Crash(nodes ...int) {
	c.CutPower(nodes...)
	for _, i := range nodes {
		c.Kill(i)
	}
}

// Revive starts stopped nodes together, and waits until all are ready.
func (c *Cluster) Revive(nodes ...int) {
	c.T.Helper()
	c.Must(c.Restart(c.Context(), nodes...))
}

// Wipe empties the directory of a stopped node.
func (c *Cluster) Wipe(i int) {
	c.T.Helper()
	c.Must(os.RemoveAll(c.Dir(i)))
}
