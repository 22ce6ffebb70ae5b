package kv

import (
	"context"

	"github.com/pogokv/pogokv/kv/internal/rpc/front"
)

// PagerRenewal is how often a [Pager] that is not being read has to be renewed.
const PagerRenewal = front.RenewInterval

// A Pager reads one [DB.Scan] a page at a time. Each call has its own context, and may
// go through another DB of the same cluster, or of the same directory after a restart.
// It is not safe for concurrent use. Most programs want DB.Scan, which renews and
// closes by itself.
type Pager struct {
	pages    front.Pager
	keysOnly bool
}

// NewPager returns a pager at the start of a scan. Its first page takes the snapshot.
func NewPager(r Range, opts ...ScanOption) *Pager {
	q := newQuery(r, opts)
	return &Pager{pages: front.NewPager(q), keysOnly: q.KeysOnly}
}

// Done reports whether the last page has been read.
func (p *Pager) Done() bool { return p.pages.Done() }

// Next returns the next cells: a few thousand or a few megabytes at most, and maybe
// none. After [ErrUnavailable] it may be called again.
func (p *Pager) Next(ctx context.Context, db *DB) ([]Cell, error) {
	items, err := p.pages.Next(ctx, db.service)
	cells := make([]Cell, len(items))
	for i := range items {
		cells[i] = scannedCell(&items[i], p.keysOnly)
	}
	return cells, err
}

// Renew keeps the snapshot for another minute, as each page does. Without either,
// the next page fails with [ErrSnapshotGone].
func (p *Pager) Renew(ctx context.Context, db *DB) { p.pages.Renew(ctx, db.service) }

// Close lets go of the snapshot, even if ctx has ended.
func (p *Pager) Close(ctx context.Context, db *DB) { p.pages.End(ctx, db.service) }
