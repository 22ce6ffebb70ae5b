package state

import (
	"errors"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// maxSavedByEntry bounds the large values that are in memory while one entry is applied, for
// pins to save. A pin that needs more ends. Like handBack, it is part of what an entry means.
const maxSavedByEntry = 128 << 20

// savedPrefix is the length of what stands before the key in a row of Saved.
const savedPrefix = 9

func savedKey(pin uint64, key string) string { return pinKey(pin) + "k" + key }

// savedRange returns the rows of Saved in which a pin has the records of keys.
func savedRange(pin uint64, keys cell.Range) cell.Range {
	if keys.End == "" {
		return cell.Range{Start: savedKey(pin, keys.Start), End: pinKey(pin) + "l"}
	}
	return cell.Range{Start: savedKey(pin, keys.Start), End: savedKey(pin, keys.End)}
}

// SavedBytes is what a row of Saved counts for in Pin.Bytes.
func SavedBytes(row string, value []byte) int64 { return int64(len(row) + len(value)) }

// pinnedRows is what Prefetch has found out for the pins, about the keys that an entry may change.
type pinnedRows struct {
	pins       []PinChange     // Those that are live before the entry, or that it adds.
	saved      map[string]bool // Whether each row of Saved exists.
	largeBytes int
}

func (p *pinnedRows) begin(pins []Pin, commands []Command) {
	for i := range pins {
		if !pins[i].Ended {
			p.pins = append(p.pins, PinChange{ID: pins[i].ID, Keys: pins[i].Keys})
		}
	}
	for i := range commands {
		if commands[i].Step == AddPin {
			p.pins = append(p.pins, *commands[i].Pin)
		}
	}
	if len(p.pins) > 0 {
		p.saved = map[string]bool{}
	}
}

// takeRoom reports whether a large value may be kept whole.
func (p *pinnedRows) takeRoom(bytes int) bool {
	p.largeBytes += bytes
	return p.largeBytes <= maxSavedByEntry
}

// prefetchSaved finds out which pins have saved the record that op may change, and reports
// whether any has yet to.
func (s *State) prefetchSaved(op *cell.Op, alone bool) (saves bool, err error) {
	pinned := &s.entry.pinned
	for i := range pinned.pins {
		pin := &pinned.pins[i]
		if !op.Action.Changes() || !pin.Keys.Contains(op.Key) {
			continue
		}
		key := savedKey(pin.ID, op.Key)
		row := s.table.Fetch(Saved, key)
		switch {
		case row.Err == nil:
			pinned.saved[key], saves = row.Found, saves || !row.Found
		case !alone || !errors.Is(row.Err, fault.ErrCorrupt): // Otherwise only the pin is lost.
			return false, row.Err
		}
	}
	return saves, nil
}

// saveForPins saves the record that a key had, for each pin that has yet to. A pin ends if
// Prefetch has not read what that takes.
func (s *State) saveForPins(key string, old Record) {
	var value []byte
	for i := range s.pins {
		p := &s.pins[i]
		if p.Ended || !p.Keys.Contains(key) {
			continue
		}
		row := savedKey(p.ID, key)
		saved, known := s.entry.pinned.saved[row]
		if saved {
			continue
		}
		if p.Ended = !known || old.omitted > 0; !p.Ended {
			if value == nil {
				value = encodeSaved(old)
			}
			s.table.Set(Saved, row, value)
			s.entry.pinned.saved[row] = true
			p.Bytes += SavedBytes(row, value)
		}
		s.storePin(p)
		s.limitSaved(p.Limit)
	}
}

// encodeSaved stores an Unreadable record too, which then fails whoever reads it.
func encodeSaved(rec Record) []byte {
	if rec.Kind == Nothing {
		return []byte{}
	}
	return rec.Encode()
}

// limitSaved ends the pin that has saved most, if all that are live have saved more than limit.
func (s *State) limitSaved(limit int64) {
	var total int64
	var largest *Pin
	for i := range s.pins {
		if p := &s.pins[i]; !p.Ended {
			if total += p.Bytes; largest == nil || p.Bytes > largest.Bytes {
				largest = p
			}
		}
	}
	if largest != nil && total > limit {
		largest.Ended = true
		s.storePin(largest)
	}
}

// FetchSaved reads, for NeedlessRows, some of the records that a pin has saved for keys. It may
// wait for the disk, and is safe beside any other method.
func (s *State) FetchSaved(pin uint64, keys cell.Range, limit int) *store.Span {
	const mostBytes = 4 << 20
	rows := savedRange(pin, keys)
	return s.table.FetchSpan(Saved, rows.Start, rows.End, limit, mostBytes)
}

// NeedlessRows adds at most limit of the rows in saved to a TrimPin, and returns the key at which
// to go on, if any. It reports false if the span is out of date.
func (s *State) NeedlessRows(saved *store.Span, limit int, c *PinChange) (next string, current bool, err error) {
	const mostKeyBytes = 64 << 10
	stop, keyBytes := "", 0
	next, current, err = s.table.RangeSpan(saved, func(row string, value []byte) bool {
		if len(c.Rows) == limit || keyBytes >= mostKeyBytes {
			stop = row
			return false
		}
		c.Rows, c.Freed, keyBytes = append(c.Rows, row[savedPrefix:]), c.Freed+SavedBytes(row, value), keyBytes+len(row)
		return true
	})
	if next = max(next, stop); next != "" {
		next = next[savedPrefix:]
	}
	return next, current, err
}
