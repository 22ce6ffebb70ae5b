package kv

import (
	"context"
	"iter"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
)

// An EventKind says what a watch has to tell.
type EventKind string

// The kinds of [Event].
const (
	// EventPut gives a key's present cell.
	EventPut EventKind = "put"
	// EventDelete says that a key was deleted or has expired. Only Cell.Key is set,
	// and in a feed Cell.Version.
	EventDelete EventKind = "delete"
	// EventDeleteRange says that all keys in Event.Range were deleted. Only a feed reports it.
	EventDeleteRange EventKind = "delete_range"
	// EventSynced ends the listing of the present state. Changes follow.
	EventSynced EventKind = "synced"
	// EventReset says that changes may have been missed. Forget what the watch
	// has told so far: the present state and EventSynced follow again.
	EventReset EventKind = "reset"
)

var eventKinds = [...]EventKind{
	cell.EventPut: EventPut, cell.EventDelete: EventDelete,
	cell.EventSynced: EventSynced, cell.EventReset: EventReset,
}

// An Event is one report of a watch or a feed.
type Event struct {
	Kind  EventKind
	Cell  Cell
	Range Range // For an EventDeleteRange.
}

// Watch reports the present state of r as puts, then [EventSynced], and then
// changes, until the loop stops or ctx ends. An error, that of ctx included, is
// the last thing that it yields.
//
// A watch may skip a value that was soon replaced, but it never goes back and
// never misses a key's latest state. There is no order between keys, and no event
// is repeated. It follows its keys through moves and failovers, and a slow consumer
// holds up no writer. It reports [EventReset] only if changes may have been missed:
// when the consumer or its node has fallen far behind, or a thin client has lost its
// node. A watch that is cut off from the cluster ends with [ErrUnavailable] within 20
// seconds. Watches are cheap: a node serves about 50,000 for itself and its clients, or
// with another [Config.MaxMemory] from 13,000 to 100,000.
func (db *DB) Watch(ctx context.Context, r Range) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		err := db.service.Watch(ctx, r.bounded(), func(e cell.Event) bool {
			return yield(Event{Kind: eventKinds[e.Kind], Cell: newCell(e.Key, e.Cell)}, nil)
		})
		if err != nil {
			yield(Event{}, err)
		}
	}
}
