package front

import (
	"context"
	"errors"
	"sync"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
)

var errPartReset = errors.New("the watch of one part was reset")

// watchAll watches several ranges, which are in order and apart, as if they were one.
func watchAll(ctx context.Context, s Service, parts []cell.Range, yield func(cell.Event) bool) error {
	if len(parts) == 1 {
		return s.Watch(ctx, parts[0], yield)
	}
	for {
		if err := watchUntilReset(ctx, s, parts, yield); !errors.Is(err, errPartReset) {
			return err
		}
		if !yield(cell.Event{Kind: cell.EventReset}) {
			return nil
		}
	}
}

// A partEvent is an event of one part's watch, or the error with which it ended.
type partEvent struct {
	cell.Event
	err error
}

// watchUntilReset lists one part after another, and holds back the changes of each until all are listed.
func watchUntilReset(ctx context.Context, s Service, parts []cell.Range, yield func(cell.Event) bool) error {
	var watches sync.WaitGroup
	defer watches.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	events, allListed := make(chan partEvent), make(chan struct{})
	send := func(e partEvent) bool {
		select {
		case events <- e:
			return true
		case <-ctx.Done():
			return false
		}
	}
	watch := func(part cell.Range) {
		send(partEvent{err: s.Watch(ctx, part, func(e cell.Event) bool {
			if sent := send(partEvent{Event: e}); !sent || e.Kind != cell.EventSynced {
				return sent
			}
			select {
			case <-allListed:
				return true
			case <-ctx.Done():
				return false
			}
		})})
	}
	for e := (partEvent{Event: cell.Event{Kind: cell.EventSynced}}); ctx.Err() == nil; {
		switch {
		case e.err != nil:
			return e.err
		case e.Kind == cell.EventReset:
			return errPartReset
		case e.Kind == cell.EventSynced && len(parts) > 0:
			part := parts[0]
			parts = parts[1:]
			watches.Go(func() { watch(part) })
		case !yield(e.Event):
			return nil
		case e.Kind == cell.EventSynced:
			close(allListed)
		}
		select {
		case e = <-events:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
