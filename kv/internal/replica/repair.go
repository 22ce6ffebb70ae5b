package replica

import (
	"errors"
	"fmt"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// Repairs are tried again after a pause that doubles between these.
const minRepairPause, maxRepairPause = 20 * time.Millisecond, 2 * time.Second

var errDamagedToo = errors.New("the peer's table is damaged too")

// Damaged says that the table failed a check. If there are other voters, the replica stops
// leading and applying, though it still votes and logs, until it has fetched the table of
// another.
func (g *Group) Damaged(err error) {
	g.host.queue.post(g, func(m *mailbox) { m.damage = err })
}

func (r *replica) markDamaged(err error) {
	r.mayResume = false
	if !r.damaged && !r.log.replacing && !r.config.soleVoter(r.id) {
		r.logger.Error("a replica is damaged, and will be rebuilt from another", "error", err)
		r.damaged = true
	}
}

// repairIfDamage returns nil if err is nil, or is damage that another replica can mend.
func (r *replica) repairIfDamage(err error) error {
	if errors.Is(err, fault.ErrCorrupt) {
		if r.markDamaged(err); r.damaged {
			return nil
		}
	}
	if err != nil {
		return fmt.Errorf("nest %d: %w", r.group.nest, err)
	}
	return nil
}

func (r *replica) maybeRepair() {
	if r.damaged && !r.repairing {
		r.repairing = true
		r.group.host.spawn(r.group.repair)
	}
}

// repair asks the other replicas in turn until the damage is gone.
func (g *Group) repair() error {
	pause, logger := minRepairPause, g.host.o.Logger.With("nest", g.nest)
	damagedInARow := 0
	for attempt := 0; ; attempt++ {
		req, needed := g.nextFetch(attempt, damagedInARow)
		if !needed {
			return nil
		}
		err := g.fetch(req)
		damagedInARow++
		if !errors.Is(err, errDamagedToo) {
			damagedInARow = 0
		}
		if err == nil {
			logger.Info("fetched a table for a damaged replica", "from", req.To)
		} else {
			logger.Debug("could not fetch a table", "from", req.To, "error", err)
		}
		select {
		case <-time.After(pause):
			pause = min(2*pause, maxRepairPause)
		case <-g.host.ctx.Done():
			return nil
		}
	}
}

// nextFetch ends the repair if all the others are damaged too, and no call has needed the
// damaged part yet. Reads are checked, so serving the rest is better than serving nothing.
func (g *Group) nextFetch(attempt, damagedInARow int) (req request, needed bool) {
	err := g.call(func(r *replica) error {
		others := without(r.config.all(), r.id)
		if r.damaged && r.mayResume && damagedInARow >= len(others) {
			r.logger.Error("every replica is damaged, so this one serves what it can read")
			r.damaged = false
		}
		if r.repairing = r.damaged && len(others) > 0; r.repairing {
			req = request{Fetch: true, Nest: g.nest, From: g.id, To: others[attempt%len(others)], Term: r.log.term, Index: r.apply.applied}
		}
		return nil
	})
	return req, err == nil && req.Fetch
}

func (g *Group) fetch(req request) error {
	h := g.host
	if !h.beginReceiving() {
		return errBusy
	}
	defer h.endReceiving()
	s, a, err := h.open(h.ctx, req)
	if err != nil {
		return err
	}
	defer s.close()
	switch a {
	case proceed:
		return h.receiveTable(g.nest, g.id, s)
	case damagedToo:
		return errDamagedToo
	}
	return errRefused
}

func (h *Host) serveFetch(req request, s *stream) error {
	g := h.Group(req.Nest)
	if g == nil || g.id != req.To {
		return s.answer(refused)
	}
	switch status := g.Status(); {
	case status.Damaged || g.Table().Damage() != nil:
		return s.answer(damagedToo)
	case status.Applied < req.Index:
		return s.answer(refused)
	}
	if err := s.answer(proceed); err != nil {
		return err
	}
	return g.sendTable(h.ctx, s, func(*replica) {})
}
