package replica

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// receiveWait is how long an offered snapshot waits for the one that is being received,
// since a node takes one at a time. Several small ones then pass with none turned away.
const receiveWait = 500 * time.Millisecond

// ServeStream serves a stream that a peer opened, and closes it.
func (h *Host) ServeStream(from ident.Node, conn io.ReadWriteCloser) {
	s := newStream(h.ctx, conn)
	defer s.close()
	if !h.enter() {
		return
	}
	defer h.workers.Done()
	_ = h.stop(catchPanic(func() error {
		if err := h.serve(from, s); err != nil && h.ctx.Err() == nil {
			h.o.Logger.Warn("a snapshot failed", "peer", from, "error", err)
		}
		return nil
	}))
}

func (h *Host) serve(from ident.Node, s *stream) error {
	var req request
	if err := binary.Read(s.conn, binary.LittleEndian, &req); err != nil {
		return err
	}
	if req.Version != messageVersion || req.From.Node() != from || req.To.Node() != h.o.Self || req.Term == 0 {
		return s.answer(refused)
	}
	if req.Fetch {
		return h.serveFetch(req, s)
	}
	if !h.beginReceiving() {
		return s.answer(busy)
	}
	defer h.endReceiving()
	a := h.answerOffer(req)
	if a == proceed {
		if err := s.answer(proceed); err != nil {
			return err
		}
		if err := h.receiveTable(req.Nest, req.To, s); err != nil {
			return err
		}
		a = installed
	}
	if g := h.Group(req.Nest); a == installed && g != nil {
		g.post(func(r *replica) { r.acknowledge(req) })
	}
	return s.answer(a)
}

// beginReceiving reports whether the caller may now receive a snapshot.
func (h *Host) beginReceiving() bool {
	select {
	case h.receiving <- struct{}{}:
		return true
	case <-time.After(receiveWait):
	case <-h.ctx.Done():
	}
	return false
}

func (h *Host) endReceiving() { <-h.receiving }

// answerOffer decides whether this node needs an offered snapshot, and has room for it.
func (h *Host) answerOffer(req request) answer {
	if h.isNew(req.Nest, req.To) {
		if h.o.Store.LowOnSpace() {
			return busy
		}
		return proceed
	}
	g := h.Group(req.Nest)
	if g == nil || g.id != req.To {
		return refused
	}
	if g.Status().Applied >= req.Index {
		return installed
	}
	return proceed
}

// acknowledge has Raft tell the sender of a snapshot how far this replica has
// come, by way of an empty append that lies before its commit index.
func (r *replica) acknowledge(req request) {
	if r.id == req.To {
		_ = r.raft.Step(&pb.Message{Type: pb.MsgApp.Enum(), From: new(uint64(req.From)), To: new(uint64(r.id)), Term: &req.Term})
	}
}

// receiveTable stages the image on s and makes it the table of the replica id.
// An image shows committed state, so it is safe to install whichever replica sent it,
// and however late it arrives.
func (h *Host) receiveTable(nest ident.Nest, id ID, s *stream) error {
	staged, err := h.o.Store.Stage(nest)
	if err != nil {
		return err
	}
	defer staged.Discard()
	head, err := readImage(s, staged.Put)
	if err != nil {
		return fmt.Errorf("receiving nest %d: %w", nest, err)
	}
	s.watchdog.Stop()
	h.tables.Lock()
	defer h.tables.Unlock()
	g := h.Group(nest)
	switch {
	case g != nil && g.id == id:
		return h.replaceTable(g, staged, head)
	case !h.isNew(nest, id) || !head.config.Has(id):
		return fmt.Errorf("replica %v of nest %d has been removed", id, nest)
	case g != nil:
		if err := h.stop(h.drop(g)); err != nil {
			return err
		}
	}
	return h.create(id, staged, head)
}

// install is the commit point of a snapshot. An error is fatal.
func (h *Host) install(id ID, staged *store.Staging, head imageHeader) (*store.Table, error) {
	if err := errors.Join(h.ctx.Err(), h.at("snapshot/before-install")); err != nil {
		return nil, err
	}
	mark := store.Mark{Index: head.index, Term: head.term, Config: encodeConfig(id, head.config)}
	tables, err := h.o.Store.Install(map[*store.Staging]store.Mark{staged: mark})
	if err != nil {
		return nil, h.stop(err)
	}
	return tables[0], h.at("snapshot/after-install")
}

// create installs staged as the table of a replica that is new to this node, and starts it.
func (h *Host) create(id ID, staged *store.Staging, head imageHeader) error {
	t, err := h.install(id, staged, head)
	if err != nil {
		return err
	}
	g, err := h.newGroup(t, nil)
	if err == nil {
		err = g.start()
	}
	if err == nil {
		h.spawnApplier(g)
		h.publish(g.nest, g)
	}
	return h.stop(err)
}

// replaceTable keeps g voting and logging, but not applying, while the store
// switches tables.
func (h *Host) replaceTable(g *Group, staged *store.Staging, head imageHeader) error {
	wanted := false
	err := g.await(h.ctx, func(r *replica) (bool, error) {
		if r.apply.paused = true; r.apply.busy {
			return false, nil
		}
		applied := r.apply.applied
		wanted = head.index > applied || r.damaged && head.index == applied
		r.apply.paused, r.log.replacing = wanted, wanted
		r.setRole(r.role, r.leader)
		return true, nil
	})
	if err != nil || !wanted {
		return err
	}
	t, err := h.install(g.id, staged, head)
	if err != nil {
		return err
	}
	loadErr := g.machine.Load(t, head.config)
	return g.call(func(r *replica) error {
		r.apply.paused, r.log.replacing, r.damaged = false, false, false
		r.adopt(t, head.config)
		r.log.writeWhole()
		r.log.voteBatch = r.log.lastBatch
		return h.stop(errors.Join(r.restartRaft(), r.repairIfDamage(loadErr)))
	})
}
