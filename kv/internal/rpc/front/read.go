package front

import (
	"context"

	"github.com/pogokv/pogokv/kv/internal/base/budget"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/cell/absence"
)

// ReadAll reads every key, in as many calls as that takes, and hands each cell to
// fn in order. Large values are charged as [budget.ChargeReads] says.
func ReadAll(ctx context.Context, s Service, keys []string, quorum bool, fn func(string, cell.Cell)) error {
	for len(keys) > 0 {
		if len(keys) == 1 && !quorum {
			if c := s.Peek(keys[0]); c != nil && tryCharge(ctx, len(c.Value)) {
				fn(keys[0], *c)
				return nil
			}
		}
		cells, err := readCharged(ctx, s, keys[:Fit(len(keys), func(i int) int { return len(keys[i]) })], quorum)
		if err != nil {
			return err
		}
		for i, c := range cells {
			if c.Version == 0 {
				absence.Note(ctx, keys[i], c.Deleted)
			}
			fn(keys[i], c)
		}
		keys = keys[len(cells):]
	}
	return nil
}

// readCharged is Service.Read. Only reading tells how large the values are, so if there is
// no room for them it lets them go, waits for that much room, and reads again.
func readCharged(ctx context.Context, s Service, keys []string, quorum bool) ([]cell.Cell, error) {
	cells, err := s.Read(ctx, keys, quorum)
	size := valueBytes(cells)
	if err != nil || tryCharge(ctx, size) {
		return cells, err
	}
	hold := budget.ReadsOf(ctx)
	before, keys := hold.Size(), keys[:len(cells)]
	if err := hold.Resize(ctx, before+size); err != nil {
		return nil, err
	}
	cells, err = s.Read(ctx, keys, quorum)
	hold.Set(before + valueBytes(cells))
	return cells, err
}

// tryCharge reports whether values of so many bytes may be kept.
func tryCharge(ctx context.Context, bytes int) bool {
	if bytes <= budget.Large {
		return true
	}
	hold := budget.ReadsOf(ctx)
	return hold == nil || hold.TryResize(hold.Size()+bytes)
}

func valueBytes(cells []cell.Cell) (bytes int) {
	for i := range cells {
		bytes += len(cells[i].Value)
	}
	return bytes
}
