package replica

import (
	"errors"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

const (
	scrubBytesPerSecond = 4 << 20
	// Between two passes the scrub rests scrubRestFactor times as long as a pass took,
	// and at least minScrubRest.
	scrubRestFactor = 4
	minScrubRest    = 30 * time.Second
	// firstScrubDelay lets a node start, and a short-lived process end, in peace.
	firstScrubDelay = 2 * time.Second
)

// watchForDamage acts on the damage that any user of the store has met.
func (h *Host) watchForDamage() error {
	for {
		select {
		case <-h.o.Store.DamageFound():
			h.reportDamage()
		case <-h.ctx.Done():
			return nil
		}
	}
}

// reportDamage has each damaged replica rebuilt. An only voter serves on with what it can
// read, unless its table cannot be flushed: then its log could never be cut, and the node stops.
func (h *Host) reportDamage() {
	for _, g := range h.Groups() {
		t := g.Table()
		damage := t.Damage()
		if damage == nil {
			continue
		}
		g.post(func(r *replica) {
			if g.Table() != t {
				return // It has been replaced meanwhile.
			}
			if stuck := t.Stuck(); stuck != nil {
				_ = h.stop(r.repairIfDamage(stuck))
			} else if !r.damaged {
				r.markDamaged(damage)
				r.mayResume = true
			}
		})
	}
}

// scrubForever reads the whole store, slowly and again and again, so that damage is found
// while other replicas are still sound.
func (h *Host) scrubForever() error {
	for rest := firstScrubDelay; h.sleep(rest); {
		began := time.Now()
		if err := h.scrub(h.o.Store.Scrub()); err != nil {
			h.o.Logger.Error("the node's own records are damaged, so it may not start again", "error", err)
		}
		for _, g := range h.Groups() {
			if err := h.scrub(g.Table().Scrub()); err != nil {
				h.o.Logger.Error("the scrub found damage", "nest", g.nest, "error", err)
			}
		}
		h.reportDamage() // A replica that was the only voter may have company by now.
		h.shedDebris()
		rest = max(scrubRestFactor*time.Since(began), minScrubRest)
	}
	return nil
}

// scrub runs s to its end, and returns the damage that it finds.
func (h *Host) scrub(s *store.Scrub) error {
	for {
		size, more, err := s.Step()
		if errors.Is(err, fault.ErrCorrupt) {
			return err
		}
		if err != nil || !h.sleep(time.Duration(size)*time.Second/scrubBytesPerSecond) || !more {
			return nil
		}
	}
}

// shedDebris compacts the file if it holds a replaced table whose pages could not be freed.
func (h *Host) shedDebris() {
	for _, g := range h.Groups() {
		if g.Table().Damage() != nil {
			return // A compaction would stop at it.
		}
	}
	if !h.o.Store.HasDebris() {
		return
	}
	if err := h.o.Store.Compact(h.ctx); err != nil && h.ctx.Err() == nil {
		h.o.Logger.Warn("the space of a damaged table could not be given back yet", "error", err)
	}
}

// sleep reports whether the host still runs after d.
func (h *Host) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-h.ctx.Done():
		return false
	}
}
