package replica

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

var (
	errBusy    = errors.New("the peer is busy with another snapshot, or low on space")
	errRefused = errors.New("the peer has no such replica, or no table to give")
)

// sendSnapshots starts a snapshot for each peer that needs one.
func (r *replica) sendSnapshots() {
	g := r.group
	for _, p := range r.lead.peers {
		if !p.needsSnapshot || p.sending != nil || r.ticks < p.retryAt || !r.lead.machineLeads {
			continue
		}
		ctx, cancel := context.WithCancel(g.host.ctx)
		p.sending = cancel
		req := request{Nest: g.nest, From: g.id, To: p.id, Term: r.log.term, Index: r.apply.applied}
		g.host.spawn(func() error {
			defer cancel()
			err := g.offer(ctx, req, p)
			g.post(func(r *replica) { r.reportSnapshot(p, err) })
			return nil
		})
	}
}

func (g *Group) offer(ctx context.Context, req request, p *peer) error {
	s, a, err := g.host.open(ctx, req)
	if err != nil {
		return err
	}
	defer s.close()
	if a == proceed {
		err := g.sendTable(ctx, s, func(r *replica) { p.pin, p.turnedAway = r.apply.applied, false })
		if err != nil {
			return err
		}
		if a, err = s.readAnswer(); err != nil {
			return err
		}
	}
	switch a {
	case installed:
		return nil
	case busy:
		return errBusy
	default:
		return errRefused
	}
}

// reportSnapshot tells Raft, which sends the peer nothing until it is told.
func (r *replica) reportSnapshot(p *peer, err error) {
	if r.peers().find(p.id) != p {
		return // That leadership is over, or the peer is removed.
	}
	p.sending, p.needsSnapshot, p.turnedAway = nil, false, errors.Is(err, errBusy)
	p.retryAt = r.ticks + 1
	if err == nil {
		r.raft.ReportSnapshot(uint64(p.id), raft.SnapshotFinish)
		return
	}
	if !p.turnedAway && p.pin != 0 {
		r.logger.Warn("a snapshot failed, and will be sent again", "to", p.id, "error", err)
		p.retryAt = r.ticks + electionTicks
	}
	p.pin = 0
	r.raft.ReportSnapshot(uint64(p.id), raft.SnapshotFailure)
}

// sendTable writes the table to s. It has the driver call starting first, so the image
// shows at least what was applied then.
func (g *Group) sendTable(ctx context.Context, s *stream, starting func(*replica)) error {
	spool := &spool{ctx: ctx, dir: filepath.Join(g.host.o.Dir, spoolFolder), stream: s, alive: time.Now()}
	defer spool.close()
	if err := g.spoolTable(spool, starting); err != nil {
		if errors.Is(err, fault.ErrCorrupt) {
			g.Damaged(err)
		}
		return fmt.Errorf("making a snapshot: %w", err)
	}
	if err := g.host.at("snapshot/before-send"); err != nil {
		return err
	}
	return s.writeImage(spool.reader())
}

func (g *Group) spoolTable(to *spool, starting func(*replica)) error {
	err := g.call(func(r *replica) error {
		if r.damaged || r.log.replacing {
			return errRefused
		}
		starting(r)
		return nil
	})
	if err != nil {
		return err
	}
	view, err := g.Table().View()
	if err != nil {
		return err
	}
	defer view.Close()
	var census Census
	if newCensus := g.host.o.NewCensus; newCensus != nil {
		census = newCensus(g.nest)
	}
	return writeImage(to, view, census)
}
