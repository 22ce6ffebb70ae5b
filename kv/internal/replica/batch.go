package replica

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/latency"
	"github.com/pogokv/pogokv/kv/internal/disk/wal"
)

// A batch is what goes to the log with one sync.
type batch struct {
	number         uint64
	records        []wal.Record
	groups         []*Group // Those with records in it.
	cut            bool     // It has a whole record of every group, so the log before it can go.
	hasOtherVoters bool     // One of its groups has other voters.

	// Set by the writer.
	took    time.Duration
	cutNeed cutNeed
}

func (b *batch) empty() bool { return len(b.records) == 0 && !b.cut }

func (b *batch) bytes() (n int) {
	for i := range b.records {
		for _, e := range b.records[i].Entries {
			n += len(e.GetData())
		}
	}
	return n
}

// A batchLog passes two batches back and forth: the driver fills one while the log writer
// writes the other. Its methods are the driver's, except for write.
type batchLog struct {
	next   *batch // Being filled.
	spare  *batch // Nil while the writer has it.
	synced uint64 // Number of the last batch that is on disk.

	toWrite chan *batch
	written atomic.Pointer[batch] // Synced, and not yet taken by the driver.
}

func newBatchLog() *batchLog {
	return &batchLog{next: &batch{number: 1}, spare: &batch{}, toWrite: make(chan *batch, 1)}
}

func (l *batchLog) busy() bool { return l.spare == nil }

// startWrite gives the next batch to the writer, which must not be busy.
func (l *batchLog) startWrite() {
	b, reused := l.next, l.spare
	clear(reused.groups)
	*reused = batch{number: b.number + 1, records: reused.records[:0], groups: reused.groups[:0]}
	l.next, l.spare = reused, nil
	l.toWrite <- b
}

// takeSynced returns the batch that the writer has finished, or nil. The batch is valid
// until the next startWrite.
func (l *batchLog) takeSynced() *batch {
	b := l.written.Load()
	if b != nil {
		l.written.Store(nil)
		clear(b.records) // They would keep their entries in memory.
		l.spare, l.synced = b, b.number
	}
	return b
}

// write is the log writer's goroutine. It signals synced after each batch.
func (l *batchLog) write(ctx context.Context, log *wal.Log, synced chan<- struct{}, syncs *latency.Histogram) error {
	for b := range l.toWrite {
		if ctx.Err() != nil {
			break
		}
		log.Poll(b.hasOtherVoters)
		write := log.Append
		if b.cut {
			write = log.Cut
		}
		start := time.Now()
		if err := write(b.records); err != nil {
			return err
		}
		b.took, b.cutNeed = time.Since(start), cutNeedOf(log)
		syncs.Observe(b.took)
		l.written.Store(b)
		signal(synced)
	}
	return nil
}
