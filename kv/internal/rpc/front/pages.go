package front

import (
	"context"
	"sync"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

const (
	// firstPage is the size of a scan that pins nothing. Later pages are as large as they may be.
	firstPage = 1024
	// renewInterval leaves a reader several chances to renew its snapshot.
	renewInterval = msg.PinPatience / 6
	// endTimeout is how long a reader waits for its snapshot to end, which otherwise lapses.
	endTimeout = time.Second
)

// A Scanner takes the steps of a scan.
type Scanner interface {
	Scan(ctx context.Context, q cell.Query) (cell.Page, error)
}

// Pages hands the pages of a scan to yield, until that returns false. q.Step is ScanFirst, ScanLive,
// or ScanNext for a snapshot that has been taken, which Pages ends. q.Limit counts the items of
// all pages, and zero means no limit.
func Pages(ctx context.Context, s Scanner, q cell.Query, yield func([]cell.Item) bool) error {
	end := func() {}
	defer func() { end() }()
	if q.Step == cell.ScanNext {
		end = KeepSnapshot(ctx, s, q.Snapshot)
	}
	left, limited := q.Limit, q.Limit > 0
	for q.Limit = firstPage; ; q.Limit = cell.MaxPage {
		if limited {
			q.Limit, q.Last = min(left, cell.MaxPage), left <= cell.MaxPage
		}
		page, err := s.Scan(ctx, q)
		if err != nil {
			return err
		}
		if q.Step == cell.ScanFirst && page.Snapshot.ID != 0 {
			q.Step, q.Snapshot = cell.ScanNext, page.Snapshot
			end = KeepSnapshot(ctx, s, q.Snapshot)
		}
		if left -= len(page.Items); !yield(page.Items) || page.Next == "" || limited && left <= 0 {
			return nil
		}
		q.Skip(page.Next)
	}
}

// KeepSnapshot renews a snapshot, however slowly it is read, until ctx ends or the returned
// function ends the snapshot.
func KeepSnapshot(ctx context.Context, s Scanner, snapshot cell.Snapshot) (end func()) {
	// A step that fails is made up for by the next, or by the keepers' patience.
	tell := func(ctx context.Context, step cell.ScanStep, timeout time.Duration) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		_, _ = s.Scan(ctx, cell.Query{Step: step, Snapshot: snapshot})
	}
	ctx, stop := context.WithCancel(ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		ticker := time.NewTicker(renewInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				tell(ctx, cell.ScanRenew, renewInterval/2)
			case <-ctx.Done():
				tell(context.WithoutCancel(ctx), cell.ScanEnd, endTimeout)
				return
			}
		}
	})
	return func() {
		stop()
		renewer.Wait()
	}
}
