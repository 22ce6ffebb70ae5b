package rangeindex

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
)

func TestIndexFindsWhatASearchOfAllRangesFinds(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	randomKey := func() string { return fmt.Sprintf("%02d", dice.IntN(100))[:dice.IntN(3)] }
	var index Index[uint64]
	ranges := map[uint64]cell.Range{}
	for range 5000 {
		id := dice.Uint64N(200)
		if keys, ok := ranges[id]; ok {
			index.Remove(keys, id)
			delete(ranges, id)
		} else {
			ranges[id] = cell.Range{Start: randomKey(), End: randomKey()}
			index.Add(ranges[id], id, id)
		}
		key := randomKey()
		var got, want []uint64
		index.Containing(key, func(id uint64) { got = append(got, id) })
		for id, keys := range ranges {
			if keys.Contains(key) {
				want = append(want, id)
			}
		}
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(got, want) {
			t.Fatalf("%q is in %v, want %v", key, got, want)
		}
	}
}

func (n *node[V]) depth() int {
	if n == nil {
		return 0
	}
	return 1 + max(n.left.depth(), n.right.depth())
}

func TestRangesThatComeInOrderMakeAShallowTree(t *testing.T) {
	var index Index[int]
	for i := range 50_000 {
		key := fmt.Sprintf("%05d", i)
		index.Add(cell.Range{Start: key, End: cell.After(key)}, 0, i)
	}
	if depth := index.root.depth(); depth > 100 {
		t.Errorf("the tree has %d levels", depth)
	}
}
