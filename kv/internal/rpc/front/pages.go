package front

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

const (
	// firstPage is the size of a scan that pins nothing. Later pages are as large as they may be.
	firstPage = 1024
	// RenewInterval leaves a reader several chances to renew its snapshot.
	RenewInterval = msg.PinPatience / 6
	// endTimeout is how long a reader waits for its snapshot to end, which otherwise lapses.
	endTimeout = time.Second
)

// A Scanner takes the steps of a scan.
type Scanner interface {
	Scan(ctx context.Context, q cell.Query) (cell.Page, error)
}

// An Attachment holds a DB's Scanner. kv.DB embeds one under a private name, so that only our own
// packages can reach it.
type Attachment struct{ scanner Scanner }

// NewAttachment returns an attachment that holds s.
func NewAttachment(s Scanner) Attachment { return Attachment{s} }

func (s *Attachment) scannerAttachment() *Attachment { return s }

// ScannerOf returns the Scanner of a *kv.DB.
func ScannerOf(db interface{ scannerAttachment() *Attachment }) Scanner {
	return db.scannerAttachment().scanner
}

// A Pager is how far a scan has come. Each of its pages may be read through another node.
type Pager struct {
	next cell.Query
	left int // Items that are still wanted.
	done bool
}

// NewPager returns a pager at the start of q, whose Step is ScanFirst, ScanLive, or ScanNext or ScanPinned for a
// snapshot that has been taken. q.Limit counts the items of all pages, and zero means no limit.
func NewPager(q cell.Query) Pager {
	p := Pager{next: q, left: q.Limit}
	if q.Limit <= 0 {
		p.next.Limit, p.left = firstPage, math.MaxInt
	}
	return p
}

// Next reads the next page, which may be empty. It may be called again after an error.
func (p *Pager) Next(ctx context.Context, s Scanner) ([]cell.Item, error) {
	if p.done {
		return nil, nil
	}
	q := &p.next
	q.Limit = min(q.Limit, p.left, cell.MaxPage)
	q.Last = q.Limit == p.left
	page, err := s.Scan(ctx, *q)
	if err != nil {
		return nil, err
	}
	if page.Snapshot.ID != 0 {
		q.Step, q.Snapshot = cell.ScanNext, page.Snapshot
	}
	q.Limit, p.left = cell.MaxPage, p.left-len(page.Items)
	if p.done = page.Next == "" || p.left <= 0; !p.done {
		q.Skip(page.Next)
	}
	return page.Items, nil
}

// Done reports whether the last page has been read.
func (p *Pager) Done() bool { return p.done }

// Snapshot returns the pins that the pager reads from, if it has any.
func (p *Pager) Snapshot() cell.Snapshot { return p.next.Snapshot }

// Renew tells the keepers that the scan goes on. If that fails, the next call makes up for it.
func (p *Pager) Renew(ctx context.Context, s Scanner) {
	tell(ctx, s, p.next.Snapshot, cell.ScanRenew, RenewInterval/2)
}

// End ends the scan, even if ctx has ended.
func (p *Pager) End(ctx context.Context, s Scanner) {
	tell(context.WithoutCancel(ctx), s, p.next.Snapshot, cell.ScanEnd, endTimeout)
	p.next.Snapshot, p.done = cell.Snapshot{}, true
}

func tell(ctx context.Context, s Scanner, snapshot cell.Snapshot, step cell.ScanStep, timeout time.Duration) {
	if snapshot.ID != 0 {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		_, _ = s.Scan(ctx, cell.Query{Step: step, Snapshot: snapshot}) // Pins lapse by themselves.
	}
}

// Pages hands the pages of a scan to yield, until that returns false. It keeps the snapshot
// meanwhile, and then ends it, unless q.Step is ScanPinned. See NewPager for q.
func Pages(ctx context.Context, s Scanner, q cell.Query, yield func([]cell.Item) bool) error {
	var end func()
	defer func() {
		if end != nil {
			end()
		}
	}()
	for p := NewPager(q); !p.Done(); {
		items, err := p.Next(ctx, s)
		if end == nil && q.Step != cell.ScanPinned && p.Snapshot().ID != 0 {
			end = KeepSnapshot(ctx, s, p.Snapshot())
		}
		if err != nil || !yield(items) {
			return err
		}
	}
	return nil
}

// KeepSnapshot renews a snapshot, however slowly it is read, until ctx ends or the returned
// function ends the snapshot.
func KeepSnapshot(ctx context.Context, s Scanner, snapshot cell.Snapshot) (end func()) {
	ctx, stop := context.WithCancel(ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		ticker := time.NewTicker(RenewInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				tell(ctx, s, snapshot, cell.ScanRenew, RenewInterval/2)
			case <-ctx.Done():
				tell(context.WithoutCancel(ctx), s, snapshot, cell.ScanEnd, endTimeout)
				return
			}
		}
	})
	return func() {
		stop()
		renewer.Wait()
	}
}
