package replica

import (
	"time"

	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// Repairs are tried again after a pause that doubles between these.
const minRepairPause, maxRepairPause = 20 * time.Millisecond, 2 * time.Second

// Damaged says that the table failed a checksum. If there are other voters, the
// replica stops leading and applying, though it still votes and logs, until it
// has fetched the table of another. It needs the lock.
func (g *Group) Damaged(err error) {
	if g.damaged || g.installing || g.ended || g.config.soleVoter(g.id) {
		return
	}
	g.logger.Error("a replica is damaged, and will be rebuilt from another", "error", err)
	g.damaged = true
	g.h.schedule(g)
}

func (g *Group) maybeRepair() {
	if g.damaged && !g.repairing {
		g.repairing = true
		g.h.spawn(g.repair)
	}
}

// repair asks the other replicas in turn until the damage is gone.
func (g *Group) repair() error {
	pause := minRepairPause
	for attempt := 0; ; attempt++ {
		req, needed := g.nextFetch(attempt)
		if !needed {
			return nil
		}
		err := g.fetch(req)
		if err == nil {
			g.logger.Info("fetched a table for a damaged replica", "from", req.To)
		} else {
			g.logger.Debug("could not fetch a table", "from", req.To, "error", err)
		}
		select {
		case <-time.After(pause):
			pause = min(2*pause, maxRepairPause)
		case <-g.h.ctx.Done():
			return nil
		}
	}
}

func (g *Group) nextFetch(attempt int) (req request, needed bool) {
	g.Lock()
	defer g.Unlock()
	others := without(g.config.all(), g.id)
	if g.repairing = g.damaged && !g.ended && len(others) > 0; !g.repairing {
		return request{}, false
	}
	return request{Fetch: true, Nest: g.nest, From: g.id, To: others[attempt%len(others)], Term: g.term, Index: g.applied}, true
}

func (g *Group) fetch(req request) error {
	h := g.h
	if !h.takeTurn() {
		return errBusy
	}
	defer h.endTurn()
	s, a, err := h.open(h.ctx, req)
	if err != nil {
		return err
	}
	defer s.close()
	if a != proceed {
		return errRefused
	}
	return h.receiveTable(g.nest, g.id, s)
}

func (h *Host) serveFetch(req request, s *stream) error {
	g := h.Group(req.Nest)
	if g == nil || g.id != req.To {
		return s.answer(refused)
	}
	if status := g.Status(); status.Damaged || status.Applied < req.Index {
		return s.answer(refused)
	}
	if err := s.answer(proceed); err != nil {
		return err
	}
	return g.sendTable(h.ctx, s, func(store.Mark) {})
}
