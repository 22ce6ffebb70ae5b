package cell

import (
	"cmp"
	"slices"
)

// MaxHoles bounds the holes of a KeySet.
const MaxHoles = 1024

// A KeySet is a range with holes in it, each of which has an End.
type KeySet struct {
	Range Range
	Holes []Range
}

// Contains reports whether key lies in the set.
func (s KeySet) Contains(key string) bool { return s.Range.Contains(key) && !s.InHole(key) }

// InHole reports whether key lies in one of the holes.
func (s KeySet) InHole(key string) bool {
	for _, hole := range s.Holes {
		if hole.Contains(key) {
			return true
		}
	}
	return false
}

// Parts returns, in order, the ranges between the holes. Some may be empty.
func (s KeySet) Parts() (parts []Range) {
	rest := s.Range
	for _, hole := range slices.SortedFunc(slices.Values(s.Holes), func(a, b Range) int { return cmp.Compare(a.Start, b.Start) }) {
		if !rest.Overlaps(hole) {
			continue
		}
		if hole.Start > rest.Start {
			parts = append(parts, Range{Start: rest.Start, End: hole.Start})
		}
		rest.Start = hole.End
	}
	return append(parts, rest)
}

// Join returns the set of some ranges, which are in order and do not overlap. There is at least one.
func Join(parts []Range) KeySet {
	s := KeySet{Range: Range{Start: parts[0].Start, End: parts[len(parts)-1].End}}
	for i := 1; i < len(parts); i++ {
		s.Holes = append(s.Holes, Range{Start: parts[i-1].End, End: parts[i].Start})
	}
	return s
}
