package feed

import (
	"context"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/route"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
)

// sendState sends keys as they are at one moment, and leaves s at that moment's version. While the
// keys are held, every nest is lifted to the highest counter. So the snapshot has exactly the changes
// up to that version, and the feed has the rest.
func (s *stream) sendState(ctx context.Context, r *route.Router, keys cell.Range) error {
	pinned, err := r.Pin(ctx, keys, true)
	if err != nil {
		return err
	}
	defer front.KeepSnapshot(ctx, r, pinned.Snapshot)()
	if err := s.send(&Commit{Events: []change.Event{{Kind: change.Reset}}, Cursor: FromState}); err != nil {
		return err
	}
	for p := front.NewPager(cell.Query{Range: keys, Step: cell.ScanNext, Snapshot: pinned.Snapshot}); !p.Done(); {
		items, err := p.Next(ctx, r)
		if err != nil {
			return err
		}
		page := Commit{Events: make([]change.Event, len(items)), Cursor: FromState}
		for i, item := range items {
			page.Events[i] = change.Event{Kind: change.Put, Key: item.Key, Cell: item.Cell}
		}
		if err := s.send(&page); err != nil {
			return err
		}
	}
	s.at.version = pinned.Counter
	return s.send(&Commit{Version: s.at.version, Events: []change.Event{{Kind: change.Synced}}, Cursor: s.at.cursor()})
}
