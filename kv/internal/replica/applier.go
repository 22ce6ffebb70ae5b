package replica

import (
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// An applyJob is a run of committed entries for a group's applier.
type applyJob struct {
	entries []*pb.Entry
	config  Config // Before the first entry.
}

// An applyResult says how far a job came.
type applyResult struct {
	applied []*pb.Entry
	err     error
}

// runApplier is a group's applier: the goroutine that gives entries to its machine.
func (g *Group) runApplier(jobs <-chan applyJob, stopped chan<- struct{}) error {
	defer close(stopped)
	for {
		select {
		case job, ok := <-jobs:
			if !ok {
				return nil
			}
			result := g.applyAll(job)
			g.host.queue.post(g, func(m *mailbox) { m.applied = result })
		case <-g.host.ctx.Done():
			return nil
		}
	}
}

// applyAll stops early at an error, or when the store's buffer is full.
func (g *Group) applyAll(job applyJob) *applyResult {
	h := g.host
	entry := Entry{Mark: g.Table().Mark(), Replicas: job.config}
	for i, e := range job.entries {
		if h.o.Store.Full() {
			return &applyResult{applied: job.entries[:i]}
		}
		if err := g.applyEntry(&entry, e); err != nil {
			return &applyResult{applied: job.entries[:i], err: err}
		}
	}
	return &applyResult{applied: job.entries}
}

// applyEntry advances entry, which describes the one before, to e, and applies it.
func (g *Group) applyEntry(entry *Entry, e *pb.Entry) error {
	entry.Mark = store.Mark{Index: e.GetIndex(), Term: e.GetTerm(), Config: entry.Config}
	entry.Data = nil
	if e.GetType() != pb.EntryNormal {
		change, err := decodeChange(e)
		if err != nil {
			return err
		}
		if next, ok := entry.Replicas.after(change); ok {
			if err := g.host.o.Hooks.At("config/before-apply"); err != nil {
				return err
			}
			entry.Replicas, entry.Config = next, encodeConfig(g.id, next)
		}
	} else if len(e.GetData()) > 0 {
		entry.Data = e.GetData()
	}
	if err := g.machine.Apply(*entry); err != nil {
		return fmt.Errorf("applying entry %d: %w", e.GetIndex(), err)
	}
	return nil
}

func decodeChange(e *pb.Entry) (*pb.ConfChangeV2, error) {
	change := &pb.ConfChangeV2{}
	if err := proto.Unmarshal(e.GetData(), change); err != nil {
		return nil, fmt.Errorf("reading a change of configuration: %w", err)
	}
	return change, nil
}
