package load

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// A bank counts its transfers, and takes only scans of ten keys.
type bank struct {
	*slowMap
	transfers int64
}

func (b *bank) Transfer(_ context.Context, from, to string) (err error) {
	time.Sleep(time.Millisecond)
	b.mu.Lock()
	defer b.mu.Unlock()
	if from == to {
		return errors.New("a transfer within one key")
	}
	b.transfers++
	b.cells[from], b.cells[to], err = Transfer(b.cells[from], b.cells[to])
	return err
}

func (b *bank) Scan(ctx context.Context, prefix, start string, n int) error {
	if n != 10 {
		return errors.New("a scan of another length")
	}
	return b.slowMap.Scan(ctx, prefix, start, n)
}

func (b *bank) total() (sum byte) {
	for _, value := range b.cells {
		sum += value[0]
	}
	return sum
}

func TestTransfersKeepTheTotalAndScansTheirLength(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := Options{Workload: "T", Keys: 2, Clients: 4, Duration: 100 * time.Millisecond, ScanLength: 10}
		b := &bank{slowMap: filledMap(t, o)}
		before := b.total()
		if r := mustRun(t, b, o); r.Errors > 0 || r.Ops == 0 || r.Transfer.Ops != b.transfers || b.total() != before {
			t.Errorf("%d transfers took the total from %d to %d, and gave %+v", b.transfers, before, b.total(), r)
		}
		if _, err := Run(t.Context(), []Store{b.slowMap}, o); err == nil || !strings.Contains(err.Error(), "transactions") {
			t.Errorf("a store with no transactions gives %v", err)
		}
		o.Workload = "S"
		if r := mustRun(t, b, o); r.Errors > 0 || r.Ops == 0 || r.Scan.Ops != r.Ops {
			t.Errorf("scans gave %+v", r)
		}
	})
}
