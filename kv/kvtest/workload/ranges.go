package workload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/history"
)

func init() { register("watch", startRanges) }

// startRanges has clients scan and watch the registers. At the end every watcher
// must have been told the latest of every key.
func startRanges(_ context.Context, l *Load) (func(context.Context) error, error) {
	l.spawn(2, (*client).scan)
	mirrors := map[Kind]*mirror{}
	for _, kind := range []Kind{Member, Visitor} {
		c, m := l.newClient(), new(mirror)
		mirrors[kind] = m
		l.watching.Go(func() { c.watch(l.watching.Ctx, m, kind) })
	}
	c := l.newClient()
	return func(ctx context.Context) error {
		c.endpoint = Pick(c.Dice, l.options.Endpoints())
		cells, err := c.scanRegisters(ctx, 0, c.keys.count())
		if err != nil {
			return err
		}
		return errors.Join(mirrors[Member].compare(cells), mirrors[Visitor].compare(cells))
	}, nil
}

// scan is a burst of scans over the newer registers, which are those in use.
func (c *client) scan(ctx context.Context) {
	c.repeat(ctx, 200*time.Millisecond, 400*time.Millisecond, func(ctx context.Context) {
		end := c.keys.count() - c.IntN(c.options.Registers/2)
		_, _ = c.scanRegisters(ctx, max(0, end-1-c.IntN(2*c.options.Registers)), end) // It is in the journal.
	})
}

// scanRegisters scans the registers that are numbered from start up to end.
func (c *client) scanRegisters(ctx context.Context, start, end int) (cells []kv.Cell, err error) {
	op := c.begin(history.Scanned)
	for cell, failure := range c.endpoint.DB.Scan(ctx, kv.Range{Start: registerKey(start), End: registerKey(end)}) {
		if err = failure; err == nil {
			cells = append(cells, cell)
		}
	}
	if c.journal.outcome(1, err) == history.Done {
		c.recordScan(op, start, end, cells)
	}
	return cells, err
}

// recordScan ends op. A scan promises of each key in its range just what a read
// over the same time does: its value was current, or it was absent, at some moment.
func (c *client) recordScan(op history.Op, start, end int, cells []kv.Cell) {
	op.Return = c.journal.now()
	scan, found := history.Scan{Start: registerKey(start), End: registerKey(end)}, map[string]history.Cell{}
	for _, cell := range cells {
		scan.Keys, found[cell.Key] = append(scan.Keys, cell.Key), c.observe(cell)
	}
	for number := start; number < end; number++ {
		key := registerKey(number)
		op.Cell = found[key]
		c.record(key, op)
	}
	c.journal.record(func(h *history.History) { h.Scans = append(h.Scans, scan) })
}

// A mirror is the state of the registers as one watcher has been told it.
type mirror struct {
	mu       sync.Mutex
	synced   bool
	versions map[string]kv.Version
}

func (m *mirror) apply(e kv.Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch e.Kind {
	case kv.EventPut:
		m.versions[e.Cell.Key] = e.Cell.Version
	case kv.EventDelete:
		delete(m.versions, e.Cell.Key)
	case kv.EventSynced:
		m.synced = true
	case kv.EventReset:
		m.synced, m.versions = false, map[string]kv.Version{}
	}
}

// compare says how the mirror differs from the latest cells, if it does.
func (m *mirror) compare(latest []kv.Cell) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.synced {
		return errors.New("a watch has not synced")
	}
	want := map[string]kv.Version{}
	for _, cell := range latest {
		want[cell.Key] = cell.Version
	}
	for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(want)), maps.Keys(m.versions)) {
		if m.versions[key] != want[key] {
			return fmt.Errorf("a watch has %s at version %d, and has missed version %d", key, m.versions[key], want[key])
		}
	}
	return nil
}

// watch keeps m up to date through endpoints of one kind, until ctx ends.
func (c *client) watch(ctx context.Context, m *mirror, kind Kind) {
	for Sleep(ctx, 50*time.Millisecond) {
		if c.endpoint = Pick(c.Dice, c.options.Endpoints()); c.endpoint.Kind != kind {
			continue
		}
		m.apply(kv.Event{Kind: kv.EventReset})
		sightings, err := c.watchOnce(ctx, m)
		if !errors.Is(err, context.Canceled) {
			c.journal.outcome(1, err)
		}
		c.journal.record(func(h *history.History) { h.Watches = append(h.Watches, sightings) })
	}
}

func (c *client) watchOnce(ctx context.Context, m *mirror) (sightings []history.Sighting, err error) {
	// Only of the first listing do we know when it began, so it alone counts as a scan.
	op, first, listing := c.begin(history.Scanned), true, true
	var listed []kv.Cell
	for e, err := range c.endpoint.DB.Watch(ctx, kv.Prefix(registerPrefix)) {
		if err != nil {
			return sightings, err
		}
		m.apply(e)
		switch e.Kind {
		case kv.EventSynced, kv.EventReset:
			if listing = e.Kind == kv.EventReset; first && !listing {
				c.recordScan(op, 0, c.keys.count(), listed)
			}
			first, listed = false, nil
		default:
			sightings = append(sightings, history.Sighting{Key: e.Cell.Key, At: c.journal.now(), Cell: c.observe(e.Cell), Listed: listing})
			if first {
				listed = append(listed, e.Cell)
			}
		}
	}
	return sightings, errors.New("a watch ended without an error")
}
