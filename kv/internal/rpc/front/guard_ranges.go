package front

import (
	"cmp"
	"context"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/once"
	"github.com/pogokv/pogokv/kv/internal/base/rights"
)

func (g guard) CommitRanges(ctx context.Context, ops []cell.Op, ranges *cell.Ranges, turn cell.TurnID) (int, error) {
	inReach, err := g.clipRanges(ops, ranges)
	if err != nil {
		return 0, err
	}
	return g.node.CommitRanges(rights.WithCaller(ctx, g.pass.Name), ops, inReach, turn)
}

func (g guard) CommitRangesCall(ctx context.Context, call once.Call, ops []cell.Op, ranges *cell.Ranges, turn cell.TurnID) (int, error) {
	inReach, err := g.clipRanges(ops, ranges)
	if err != nil {
		return 0, err
	}
	return g.node.CommitRangesCall(rights.WithCaller(ctx, g.pass.Name), call, ops, inReach, turn)
}

// clipRanges leaves out the keys that a scan would. It refuses to delete ranges that are wholly out of reach.
func (g guard) clipRanges(ops []cell.Op, ranges *cell.Ranges) (*cell.Ranges, error) {
	inReach := &cell.Ranges{Deletes: ranges.Deletes, Digest: ranges.Digest}
	for _, keys := range ranges.Keys {
		inReach.Keys = append(inReach.Keys, g.pass.Clip(keys)...)
	}
	switch {
	case len(inReach.Keys) > 0:
	case ranges.Deletes:
		return nil, cmp.Or(g.pass.Err(), g.pass.NeedRange(rights.Write, ranges.Keys[0]))
	default:
		inReach.Keys = []cell.Range{cell.NoKeys}
	}
	return inReach, cmp.Or(g.needOps(ops), g.pass.NeedRanges(inReach), inReach.Validate(ops))
}
