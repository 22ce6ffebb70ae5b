package cell

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// MaxRanges is the most ranges in one commit.
const MaxRanges = 1000

// NoKeys is an empty range.
var NoKeys = Range{Start: "\x00", End: "\x00"}

// A Digest stands for some keys with their versions. It is a sum of hashes, so the digests of
// the nests add up to that of a range, whichever of them has each cell.
type Digest [2]uint64

// Add counts one cell.
func (d *Digest) Add(key string, version uint64) {
	var room [128]byte
	sum := sha256.Sum256(append(binary.BigEndian.AppendUint64(room[:0], version), key...))
	d.Merge(Digest{binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:])})
}

// Merge counts the cells of other.
func (d *Digest) Merge(other Digest) { d[0], d[1] = d[0]+other[0], d[1]+other[1] }

// Write appends the digest.
func (d *Digest) Write(w *codec.Writer) {
	w.Uint(d[0])
	w.Uint(d[1])
}

// Read reads a digest.
func (d *Digest) Read(r *codec.Reader) { *d = Digest{r.Uint(), r.Uint()} }

// Ranges is the part of a commit that concerns whole ranges, absent keys included.
type Ranges struct {
	Keys []Range
	// Deletes says that the commit deletes every key in them. Such a commit has no ops.
	Deletes bool
	// Digest is otherwise a condition: the sum of what each range must hold.
	Digest Digest
}

// Validate refuses ranges that no commit with these ops may have.
func (rs *Ranges) Validate(ops []Op) error {
	tooLong := func(r Range) bool { return max(len(r.Start), len(r.End)) > MaxKey+2 }
	switch {
	case len(rs.Keys) > MaxRanges:
		return fmt.Errorf("%w: there are %d ranges, and the limit is %d", fault.ErrTooLarge, len(rs.Keys), MaxRanges)
	case len(rs.Keys) == 0 || slices.ContainsFunc(rs.Keys, tooLong),
		rs.Deletes && (len(ops) > 0 || !slices.Equal(rs.Keys, Union(rs.Keys))):
		return fmt.Errorf("%w: the ranges of the commit are malformed", fault.ErrInvalid)
	}
	return nil
}

// Write appends the ranges.
func (rs *Ranges) Write(w *codec.Writer) {
	codec.WriteList(w, rs.Keys, (*Range).Write)
	w.Bool(rs.Deletes)
	rs.Digest.Write(w)
}

// Read reads ranges.
func (rs *Ranges) Read(r *codec.Reader) {
	if peek := *r; peek.Uint() > MaxRanges {
		r.Fail()
	}
	rs.Keys, rs.Deletes = codec.ReadList(r, (*Range).Read), r.Bool()
	rs.Digest.Read(r)
}

// Union returns the keys of ranges as ranges that are in order, apart and not empty.
func Union(ranges []Range) (union []Range) {
	byStart := func(a, b Range) int { return cmp.Compare(a.Start, b.Start) }
	for _, r := range slices.SortedFunc(slices.Values(ranges), byStart) {
		switch last := len(union) - 1; {
		case !r.Contains(r.Start):
		case last >= 0 && (union[last].End == "" || r.Start <= union[last].End):
			union[last] = union[last].Hull(r)
		default:
			union = append(union, r)
		}
	}
	return union
}

// Hull returns the least range that covers both.
func (r Range) Hull(other Range) Range {
	hull := Range{Start: min(r.Start, other.Start)}
	if r.End != "" && other.End != "" {
		hull.End = max(r.End, other.End)
	}
	return hull
}
