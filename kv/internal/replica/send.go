package replica

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

var (
	errBusy    = errors.New("the peer is busy with another snapshot, or low on space")
	errRefused = errors.New("the peer has no such replica, or no table to give")
)

// sendSnapshots starts a snapshot for each peer that needs one.
func (g *Group) sendSnapshots() {
	for _, p := range g.peers {
		if !p.needsSnapshot || p.sending != nil || g.ticks < p.retryAt || g.leadTerm == 0 {
			continue
		}
		ctx, cancel := context.WithCancel(g.h.ctx)
		p.sending = cancel
		req := request{Nest: g.nest, From: g.id, To: p.id, Term: g.term, Index: g.applied}
		g.h.spawn(func() error {
			defer cancel()
			err := g.offer(ctx, req, p)
			g.post(func() { g.reportSnapshot(p, err) })
			return nil
		})
	}
}

func (g *Group) offer(ctx context.Context, req request, p *peer) error {
	s, a, err := g.h.open(ctx, req)
	if err != nil {
		return err
	}
	defer s.close()
	if a == proceed {
		err := g.sendTable(ctx, s, func(mark store.Mark) { p.pin, p.turnedAway = mark.Index, false })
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
func (g *Group) reportSnapshot(p *peer, err error) {
	if g.peer(p.id) != p {
		return // That leadership is over, or the peer is removed.
	}
	p.sending, p.needsSnapshot, p.turnedAway = nil, false, errors.Is(err, errBusy)
	p.retryAt = g.ticks + 1
	if err == nil {
		g.raft.ReportSnapshot(uint64(p.id), raft.SnapshotFinish)
		return
	}
	if !p.turnedAway && p.pin != 0 {
		g.logger.Warn("a snapshot failed, and will be sent again", "to", p.id, "error", err)
		p.retryAt = g.ticks + electionTicks
	}
	p.pin = 0
	g.raft.ReportSnapshot(uint64(p.id), raft.SnapshotFailure)
}

// sendTable writes the table to s. It calls taken with the lock held, at the
// moment that the image shows.
func (g *Group) sendTable(ctx context.Context, s *stream, taken func(store.Mark)) error {
	spool := &spool{ctx: ctx, dir: filepath.Join(g.h.o.Dir, spoolFolder), stream: s, alive: time.Now()}
	defer spool.close()
	if err := g.spoolTable(spool, taken); err != nil {
		if errors.Is(err, fault.ErrCorrupt) {
			g.locked(func() { g.Damaged(err) })
		}
		return fmt.Errorf("making a snapshot: %w", err)
	}
	if err := g.h.at("snapshot/before-send"); err != nil {
		return err
	}
	return s.writeImage(spool.reader())
}

func (g *Group) spoolTable(to *spool, taken func(store.Mark)) error {
	var view *store.View
	err := errRefused
	g.locked(func() {
		if g.ended || g.damaged || g.installing {
			return
		}
		if view, err = g.table.View(); err == nil {
			taken(view.Mark())
		}
	})
	if err != nil {
		return err
	}
	defer view.Close()
	return writeImage(to, view)
}
