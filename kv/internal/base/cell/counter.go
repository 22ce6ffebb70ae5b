package cell

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"
)

// An Addition is an amount to add to a counter, with the bounds within which the sum must lie.
type Addition struct{ Delta, Min, Max int64 }

// additionSize is the length of an encoded Addition.
const additionSize = 24

// Unbounded returns an addition that allows any sum.
func Unbounded(delta int64) Addition { return Addition{delta, math.MinInt64, math.MaxInt64} }

// Append appends the addition to the Value of an Adjust.
func (a Addition) Append(additions []byte) []byte {
	for _, n := range [...]int64{a.Delta, a.Min, a.Max} {
		additions = binary.BigEndian.AppendUint64(additions, uint64(n))
	}
	return additions
}

func readAddition(b []byte) Addition {
	field := func(i int) int64 { return int64(binary.BigEndian.Uint64(b[8*i:])) }
	return Addition{field(0), field(1), field(2)}
}

// AddTo returns the sum of n and the addition, with OK, Overflow or OutOfBounds.
func (a Addition) AddTo(n int64) (int64, Status) {
	switch sum := n + a.Delta; {
	case (sum < n) != (a.Delta < 0):
		return 0, Overflow
	case sum < a.Min || sum > a.Max:
		return 0, OutOfBounds
	default:
		return sum, OK
	}
}

// ParseCounter returns the number in a value, with OK or NotInteger. Only the form that Add
// writes is a counter: no plus sign, no leading zero.
func ParseCounter(value []byte) (int64, Status) {
	const longest = len("-9223372036854775808")
	text := string(value[:min(len(value), longest+1)])
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || strconv.FormatInt(n, 10) != text {
		return 0, NotInteger
	}
	return n, OK
}

// AsPut returns the Put to which an Adjust comes when its key holds old. Unless the status
// is OK, the Adjust fails.
func (o *Op) AsPut(old Cell) (put Op, status Status) {
	var n int64
	if old.Version != 0 {
		n, status = ParseCounter(old.Value)
	}
	for addition := range slices.Chunk(o.Value, additionSize) {
		if status == OK {
			n, status = readAddition(addition).AddTo(n)
		}
	}
	put = *o
	put.Action, put.Value = Put, strconv.AppendInt(nil, n, 10)
	if put.KeepTTL {
		put.KeepTTL, put.Expires = false, old.Expires
	}
	return put, status
}
