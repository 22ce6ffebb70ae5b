package nest

import (
	"cmp"
	"errors"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

const (
	// trimBatch is the most saved records that one command deletes.
	trimBatch = 1024
	// A pin that is being read is touched in the log every touchInterval. A new keeper ends one that
	// has not been for abandonedAfter, since a directory that only short commands open never has
	// a keeper that lasts for msg.PinPatience.
	touchInterval, abandonedAfter = 5 * time.Minute, 30 * time.Minute
)

// pinReaders is what a keeper knows of the readers of the nest's pins, by id.
type pinReaders map[uint64]*pinReader

type pinReader struct {
	heard    time.Duration
	needs    cell.Range // The keys that it has yet to read.
	gone     bool
	trimming bool // A trim of its pin is under way.
}

// readerOf returns the reader of a pin, which a new keeper takes to have just spoken.
func (k *keeper) readerOf(pin *state.Pin) *pinReader {
	if k.pins[pin.ID] == nil {
		now := k.now()
		k.pins[pin.ID] = &pinReader{heard: now.Mono, needs: pin.Keys, gone: now.Wall-pin.Touched > int64(abandonedAfter)}
	}
	return k.pins[pin.ID]
}

// hearFrom notes a word from the reader of a pin. It returns nil if there is no such pin.
func (k *keeper) hearFrom(id uint64) *pinReader {
	pin, ok := k.state.Pin(id)
	if !ok {
		return nil
	}
	r := k.readerOf(&pin)
	r.heard = k.env.Clock.Mono()
	return r
}

func (k *keeper) tidyPins(now time.Duration) {
	for id := range k.pins {
		if _, ok := k.state.Pin(id); !ok {
			delete(k.pins, id)
		}
	}
	for _, pin := range k.state.Pins() {
		r := k.readerOf(&pin)
		r.gone = r.gone || now-r.heard > msg.PinPatience
		k.tidyPin(pin.ID, r)
	}
}

// tidyPin ends a pin whose reader is gone, and deletes what it has saved. A pin that has saved
// much is narrowed to what its reader still needs, so that a loop may rewrite all that it reads;
// on a disk that is nearly full, it ends.
func (k *keeper) tidyPin(id uint64, r *pinReader) {
	pin, ok := k.state.Pin(id)
	if !ok || r.trimming || k.phase != serving {
		return
	}
	r.gone = r.gone || pin.Bytes > pin.Limit/64 && k.env.LowOnSpace()
	t := &trim{keeper: k, reader: r, change: state.PinChange{ID: id, Keys: r.needs, End: r.gone || pin.Ended}}
	switch {
	case t.change.End:
		t.needless = []cell.Range{{}}
	case (pin.Bytes < pin.Limit/64 || r.needs == pin.Keys) && k.now().Wall-pin.Touched < int64(touchInterval):
		return
	default:
		if r.needs.Start != "" {
			t.needless = append(t.needless, cell.Range{End: r.needs.Start})
		}
		if r.needs.End != "" {
			t.needless = append(t.needless, cell.Range{Start: r.needs.End})
		}
	}
	r.trimming = true
	t.log(t.change)
}

// A trim narrows or ends a pin, and then deletes the saved records that have become needless.
// Nothing adds to those any more, and a pin has one trim at a time, so none is counted twice.
type trim struct {
	*keeper
	reader   *pinReader
	change   state.PinChange
	needless []cell.Range
}

func (t *trim) log(change state.PinChange) {
	t.propose(&state.Command{Step: state.TrimPin, Pin: &change}, func(_ state.CommandResult, end msg.Outcome) {
		if t.reader.trimming = end == msg.Served; t.reader.trimming {
			t.next()
		}
	})
}

func (t *trim) next() {
	id := t.change.ID
	if _, ok := t.state.Pin(id); !ok || len(t.needless) == 0 || t.phase != serving {
		t.reader.trimming = false
		return
	}
	var span *store.Span
	keys := t.needless[0]
	t.reader.trimming = t.fetch(func() { span = t.state.FetchSaved(id, keys, trimBatch) }, func() {
		if t.reader.trimming = t.phase == serving; t.reader.trimming {
			t.deleteRows(span)
		}
	})
}

func (t *trim) deleteRows(span *store.Span) {
	change := t.change
	next, current, err := t.state.NeedlessRows(span, trimBatch, &change)
	switch pin, _ := t.state.Pin(change.ID); {
	case err != nil && (!errors.Is(err, fault.ErrCorrupt) || !t.nest.isOnlyVoter()):
		t.reader.trimming = false
		t.nest.group.Damaged(err)
		return
	case err != nil: // No other replica can mend the rows, so the pin goes without them.
		change.End, change.Freed, t.needless = true, pin.Bytes, nil
	case current && next == "":
		t.needless = t.needless[1:]
	default:
		t.needless[0].Start = cmp.Or(next, t.needless[0].Start)
	}
	if change.Freed == 0 && err == nil {
		t.next()
	} else {
		t.log(change)
	}
}
