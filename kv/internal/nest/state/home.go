package state

import (
	"errors"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// The keys in the space Homes.
const (
	homeKey     = ""
	openingsKey = "openings"
)

// A Home says for which keys a nest is home. Its slices are shared, and never changed.
type Home struct {
	Nest ident.Nest
	// Share changes when a handover ends. Until then, a cursor overrules it.
	Share ident.Share
	// Cursors has the handovers from or to the nest that have begun and not ended.
	Cursors []Cursor
	// Given has, for each hash that the nest has handed over, the latest such handover.
	Given []ident.Handover
	// Taken has the same for the hashes that were handed to the nest.
	Taken []ident.Handover
}

// A Cursor is how far a handover has come: the keys below Key are at home in the new nest.
type Cursor struct {
	ident.Handover
	Key string
}

// homeOf returns the home of a key that has one of the handover's hashes.
func (c *Cursor) homeOf(key string) ident.Nest {
	if key < c.Key {
		return c.To
	}
	return c.From
}

// FoundingHome returns the Home of a nest whose table stores none.
func FoundingHome(nest ident.Nest, founded int) Home {
	return Home{Nest: nest, Share: ident.FoundingShare(nest, founded)}
}

// Has reports whether the nest is the home of key.
func (h *Home) Has(key string) bool { return h.Find(key) == h.Nest }

// Find returns the home of key as far as the nest knows, or else ident.UnknownNest. Another
// nest that it names has been home more recently than this one, so following such answers
// ends at the present home.
func (h *Home) Find(key string) ident.Nest {
	hash := ident.Hash(key)
	for i := range h.Cursors {
		if c := &h.Cursors[i]; c.Hashes.Contains(hash) {
			return c.homeOf(key)
		}
	}
	if h.Share.Contains(hash) {
		return h.Nest
	}
	for _, given := range h.Given {
		if given.Hashes.Contains(hash) {
			return given.To
		}
	}
	return ident.UnknownNest
}

// ShareAt returns the hashes for which the nest is home among the keys from key up to its
// next cursor.
func (h *Home) ShareAt(key string) ident.Share {
	share := h.Share
	for i := range h.Cursors {
		if c := &h.Cursors[i]; c.homeOf(key) == h.Nest {
			share = share.With(c.Hashes)
		} else {
			share = share.Without(c.Hashes)
		}
	}
	return share
}

// Write appends the Home.
func (h *Home) Write(w *codec.Writer) {
	w.Uint(uint64(h.Nest))
	codec.WriteList(w, h.Share, writeInterval)
	codec.WriteList(w, h.Cursors, func(c *Cursor, w *codec.Writer) {
		writeHandover(&c.Handover, w)
		w.Text(c.Key)
	})
	codec.WriteList(w, h.Given, writeHandover)
	codec.WriteList(w, h.Taken, writeHandover)
}

// Read reads a Home.
func (h *Home) Read(r *codec.Reader) {
	*h = Home{Nest: ident.Nest(r.Uint()), Share: codec.ReadList(r, readInterval)}
	h.Cursors = codec.ReadList(r, func(c *Cursor, r *codec.Reader) {
		readHandover(&c.Handover, r)
		c.Key = r.Text()
	})
	h.Given = codec.ReadList(r, readHandover)
	h.Taken = codec.ReadList(r, readHandover)
}

func writeInterval(i *ident.Interval, w *codec.Writer) {
	w.Uint(i.Start)
	w.Uint(i.End)
}

func readInterval(i *ident.Interval, r *codec.Reader) {
	if *i = (ident.Interval{Start: r.Uint(), End: r.Uint()}); i.Start >= i.End || i.End > ident.Hashes {
		r.Fail()
	}
}

func writeHandover(h *ident.Handover, w *codec.Writer) {
	w.Uint(h.Number)
	writeInterval(&h.Hashes, w)
	w.Uint(uint64(h.From))
	w.Uint(uint64(h.To))
}

func readHandover(h *ident.Handover, r *codec.Reader) {
	h.Number = r.Uint()
	readInterval(&h.Hashes, r)
	h.From, h.To = ident.Nest(r.Uint()), ident.Nest(r.Uint())
}

// HomeRows is what a nest stores in the space Homes.
type HomeRows struct {
	Home Home
	// Openings is the highest count of openings that the nest has met in a commit across nests.
	// No cell has gone from this nest to one that was opened later.
	Openings uint64
}

// Add takes in one row of the space.
func (h *HomeRows) Add(key string, value []byte) error {
	r := codec.Reader{B: value}
	switch key {
	case homeKey:
		h.Home.Read(&r)
	case openingsKey:
		h.Openings = r.Uint()
	default:
		r.Fail()
	}
	return stored("share", r.Done())
}

func (s *State) loadHome(founded int) error {
	s.homes.Home = FoundingHome(s.nest, founded)
	var bad error
	err := s.table.Range(Homes, "", "", func(key string, value []byte) bool {
		bad = s.homes.Add(key, value)
		return bad == nil
	})
	return errors.Join(err, bad)
}

// Home returns the keys for which the nest is home.
func (s *State) Home() Home { return s.homes.Home }

// IsHome reports whether this nest is the home of key.
func (s *State) IsHome(key string) bool { return s.homes.Home.Has(key) }

// Openings returns HomeRows.Openings.
func (s *State) Openings() uint64 { return s.homes.Openings }

func (s *State) setHome(h Home) {
	s.homes.Home = h
	var w codec.Writer
	h.Write(&w)
	s.table.Set(Homes, homeKey, w.B)
}

func (s *State) noteOpenings(count uint64) {
	if count > s.homes.Openings {
		s.homes.Openings = count
		var w codec.Writer
		w.Uint(count)
		s.table.Set(Homes, openingsKey, w.B)
	}
}

// CoverOnce reports whether each key from start up to end, whatever its hash, is at home in
// exactly one of homes. An empty end is no limit.
func CoverOnce(homes []Home, start, end string) bool {
	bounds := []string{start} // Between two of them, only the hash decides.
	for _, h := range homes {
		for _, c := range h.Cursors {
			if c.Key > start && (end == "" || c.Key < end) && !slices.Contains(bounds, c.Key) {
				bounds = append(bounds, c.Key)
			}
		}
	}
	shares := make(ident.Homes, len(homes))
	for _, key := range bounds {
		for i := range homes {
			shares[i] = homes[i].ShareAt(key)
		}
		if !shares.Complete() {
			return false
		}
	}
	return true
}
