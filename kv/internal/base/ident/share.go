package ident

import (
	"cmp"
	"fmt"
	"slices"
)

// Hashes is the number of different hashes.
const Hashes = 1 << 32

// Hash returns the number that decides where key is at home. Stored data depends on
// it, so it must never change: FNV-1a, then a multiply-and-shift to mix the last bytes.
func Hash(key string) uint32 {
	h := uint64(14695981039346656037)
	for i := range len(key) {
		h = (h ^ uint64(key[i])) * 1099511628211
	}
	return uint32((h ^ h>>32) * 0x9e3779b97f4a7c15 >> 32)
}

// Home returns the nest in which key is at home when a cluster is founded with that many nests.
func Home(key string, founded int) Nest { return FoundingHome(Hash(key), founded) }

// FoundingHome is Home for a key's hash.
func FoundingHome(hash uint32, founded int) Nest { return Nest(uint64(hash) * uint64(founded) >> 32) }

// An Interval is the hashes from Start up to, and not including, End. End is at most Hashes.
type Interval struct{ Start, End uint64 }

// AllHashes returns the interval that holds every hash.
func AllHashes() Interval { return Interval{End: Hashes} }

// Contains reports whether the interval holds hash.
func (i Interval) Contains(hash uint32) bool { return i.Start <= uint64(hash) && uint64(hash) < i.End }

// Size returns the number of hashes in the interval.
func (i Interval) Size() uint64 { return max(i.End, i.Start) - i.Start }

// Overlaps reports whether the intervals have a hash in common.
func (i Interval) Overlaps(other Interval) bool {
	return max(i.Start, other.Start) < min(i.End, other.End)
}

func (i Interval) String() string { return fmt.Sprintf("[%08x, %08x)", i.Start, i.End) }

func compareStarts(a, b Interval) int { return cmp.Compare(a.Start, b.Start) }

// A Share is the set of hashes for which a nest is home, and may be empty. Its intervals are
// in order, none is empty, and no two touch. Methods return new shares and change none.
type Share []Interval

// FoundingShare returns the share that a nest has until its first handover, in a cluster
// that was founded with that many nests. A nest that was made later has an empty one.
func FoundingShare(nest Nest, founded int) Share {
	if int(nest) >= founded {
		return nil
	}
	n := uint64(founded)
	start := func(nest uint64) uint64 { return (nest*Hashes + n - 1) / n }
	return Share{{start(uint64(nest)), start(uint64(nest) + 1)}}
}

// Contains reports whether the share holds hash.
func (s Share) Contains(hash uint32) bool {
	return slices.ContainsFunc(s, func(i Interval) bool { return i.Contains(hash) })
}

// Covers reports whether the share holds every hash of an interval that is not empty.
func (s Share) Covers(part Interval) bool {
	return part.Size() > 0 && slices.ContainsFunc(s, func(i Interval) bool { return i.Start <= part.Start && part.End <= i.End })
}

// Overlaps reports whether the share holds any hash of the interval.
func (s Share) Overlaps(other Interval) bool { return slices.ContainsFunc(s, other.Overlaps) }

// Size returns the number of hashes in the share.
func (s Share) Size() (size uint64) {
	for _, i := range s {
		size += i.Size()
	}
	return size
}

// With returns the share with the hashes of an interval added.
func (s Share) With(added Interval) Share {
	if added.Size() == 0 {
		return s
	}
	var sum Share
	for _, i := range s {
		if i.End < added.Start || added.End < i.Start {
			sum = append(sum, i)
		} else {
			added = Interval{min(i.Start, added.Start), max(i.End, added.End)}
		}
	}
	sum = append(sum, added)
	slices.SortFunc(sum, compareStarts)
	return sum
}

// Without returns the share with the hashes of an interval taken out.
func (s Share) Without(taken Interval) Share {
	var rest Share
	for _, i := range s {
		if !i.Overlaps(taken) {
			rest = append(rest, i)
			continue
		}
		if i.Start < taken.Start {
			rest = append(rest, Interval{i.Start, taken.Start})
		}
		if taken.End < i.End {
			rest = append(rest, Interval{taken.End, i.End})
		}
	}
	return rest
}
