package state

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
)

// maxPins bounds the pins of one nest. Like handBack, it is part of what an entry means.
const maxPins = 1024

// A Pin keeps a range readable as it was when the pin was added: the first change of a key in
// the range saves the key's old record.
type Pin struct {
	ID   uint64
	Keys cell.Range
	// Limit is the most bytes that the nest's pins may have saved together when this one saves
	// a record. Past it, the pin that has saved most ends.
	Limit int64
	Bytes int64 // Of its rows in Saved.
	// Ended says that the pin cannot be read any more. It stays until its rows are deleted.
	Ended bool
	// Touched is the wall time of the last command about the pin.
	Touched int64
	Meta    Meta // As of when the pin was added.
}

// A PinChange is the argument of a command that concerns a snapshot.
type PinChange struct {
	ID uint64
	// Keys is the range that the pin covers from now on.
	Keys cell.Range

	// For AddPin.
	Limit int64
	Lift  uint64 // The nest's counter rises to at least this.

	// For TrimPin.
	End   bool
	Rows  []string // The keys whose saved records are deleted.
	Freed int64    // What those counted for.
}

func (step Step) hasPin() bool { return step == AddPin || step == TrimPin || step == Checksum }

func (c *PinChange) write(w *codec.Writer) {
	w.Uint(c.ID)
	w.Text(c.Keys.Start)
	w.Text(c.Keys.End)
	w.Int(c.Limit)
	w.Uint(c.Lift)
	w.Bool(c.End)
	codec.WriteList(w, c.Rows, func(key *string, w *codec.Writer) { w.Text(*key) })
	w.Int(c.Freed)
}

func (c *PinChange) read(r *codec.Reader) {
	*c = PinChange{ID: r.Uint(), Keys: cell.Range{Start: r.Text(), End: r.Text()}, Limit: r.Int(), Lift: r.Uint(), End: r.Bool()}
	c.Rows = codec.ReadList(r, func(key *string, r *codec.Reader) { *key = r.Text() })
	c.Freed = r.Int()
}

func pinKey(id uint64) string { return string(binary.BigEndian.AppendUint64(nil, id)) }

// DecodePin reads a row of the space Pins.
func DecodePin(key string, value []byte) (Pin, error) {
	r := codec.Reader{B: value}
	p := Pin{Keys: cell.Range{Start: r.Text(), End: r.Text()}, Limit: r.Int(), Bytes: r.Int(), Ended: r.Bool(), Touched: r.Int()}
	meta, err := DecodeMeta(r.Bytes())
	if len(key) == len(pinKey(0)) {
		p.ID, p.Meta = binary.BigEndian.Uint64([]byte(key)), meta
	} else {
		r.Fail()
	}
	return p, cmp.Or(stored("pins", r.Done()), err)
}

func (s *State) storePin(p *Pin) {
	var w codec.Writer
	w.Text(p.Keys.Start)
	w.Text(p.Keys.End)
	w.Int(p.Limit)
	w.Int(p.Bytes)
	w.Bool(p.Ended)
	w.Int(p.Touched)
	w.Bytes(p.Meta.Encode())
	s.table.Set(Pins, pinKey(p.ID), w.B)
}

func (s *State) loadPins() error {
	var bad error
	err := s.table.Range(Pins, "", "", func(key string, value []byte) bool {
		var p Pin
		p, bad = DecodePin(key, value)
		s.pins = append(s.pins, p)
		return bad == nil
	})
	return errors.Join(err, bad)
}

// Pins returns the nest's pins, until the next entry is applied. Do not change them.
func (s *State) Pins() []Pin { return s.pins }

// Pin returns the pin with this id.
func (s *State) Pin(id uint64) (Pin, bool) {
	if i, ok := s.findPin(id); ok {
		return s.pins[i], true
	}
	return Pin{}, false
}

func (s *State) findPin(id uint64) (int, bool) {
	return slices.BinarySearchFunc(s.pins, id, func(p Pin, id uint64) int { return cmp.Compare(p.ID, id) })
}

func (s *State) addPin(c *PinChange) (added bool) {
	i, exists := s.findPin(c.ID)
	if exists || len(s.pins) >= maxPins || s.IsClearing(c.Keys) {
		return false
	}
	s.meta.Counter = max(s.meta.Counter, c.Lift)
	s.pins = slices.Insert(s.pins, i, Pin{ID: c.ID, Keys: c.Keys, Limit: c.Limit, Touched: s.now, Meta: s.meta})
	s.storePin(&s.pins[i])
	return true
}

func (s *State) trimPin(c *PinChange) {
	i, ok := s.findPin(c.ID)
	if !ok {
		return
	}
	p := &s.pins[i]
	for _, key := range c.Rows {
		s.table.Delete(Saved, savedKey(p.ID, key))
	}
	p.Keys, p.Ended, p.Bytes, p.Touched = c.Keys, p.Ended || c.End, p.Bytes-c.Freed, s.now
	if !p.Ended || p.Bytes > 0 {
		s.storePin(p)
		return
	}
	s.table.Delete(Pins, pinKey(p.ID))
	s.pins = slices.Delete(s.pins, i, i+1)
}
