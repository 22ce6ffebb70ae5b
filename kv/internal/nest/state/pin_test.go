package state

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

func addPin(id uint64, limit int64) Command {
	return Command{Step: AddPin, Pin: &PinChange{ID: id, Limit: limit}}
}

// list returns, as key=value, all that a pin shows in pages of a few rows.
func (r *replica) list(pin uint64, reverse bool, rows int) (cells []string) {
	r.t.Helper()
	l := &Listing{Query: cell.Query{Limit: rows, Reverse: reverse}, Pin: pin, Rows: rows, Budget: 1 << 20}
	for {
		r.FetchListing(l)
		current, err := r.List(l)
		if must(r.t, err); !current {
			continue
		}
		for _, item := range l.Page.Items {
			cells = append(cells, item.Key+"="+string(item.Value))
		}
		if l.Page.Next == "" {
			return cells
		}
		l.Query.Skip(l.Page.Next)
	}
}

func TestPinsShowTheirMomentsThroughWritesMovesAndRestarts(t *testing.T) {
	nests, dice := newNests(t), rand.New(rand.NewPCG(1, 2))
	values, places := map[string]string{}, map[string]ident.Nest{}
	moments := map[uint64][]string{}
	for step := range uint64(1500) {
		key := fmt.Sprintf("k%02d", dice.IntN(60))
		if _, ok := places[key]; !ok {
			places[key] = ident.Home(key, nestCount)
		}
		at, to := nests[places[key]], ident.Nest(dice.IntN(nestCount))
		switch roll := dice.IntN(100); {
		case step%300 == 100:
			for _, key := range slices.Sorted(maps.Keys(values)) {
				moments[step] = append(moments[step], key+"="+values[key])
			}
			for _, r := range nests {
				r.apply(entry(r.wall, addPin(step, 1<<30)), 3)
			}
		case roll < 50: // Some values are longer than what Prefetch keeps unless a pin needs them.
			values[key] = fmt.Sprint(step) + strings.Repeat(".", dice.IntN(2)*maxPrefetchedValue)
			at.want(cell.OK, put(key, values[key]))
		case roll < 75:
			at.do(Write, TxnID{}, del(key))
			delete(values, key)
		case roll < 77:
			at.reload()
		case to != at.nest && at.record(key).IsHere():
			move(nests, key, at.nest, to)
			places[key] = to
		}
	}
	for pin, want := range moments {
		for _, rows := range []int{1, 3, 100} {
			var got []string
			for _, r := range nests {
				forward, backward := r.list(pin, false, rows), r.list(pin, true, rows)
				if slices.Reverse(backward); !slices.Equal(forward, backward) || !slices.IsSorted(forward) {
					t.Fatalf("pin %d has %.12q, and in reverse %.12q", pin, forward, backward)
				}
				got = append(got, forward...)
			}
			if slices.Sort(got); !slices.Equal(got, want) {
				t.Fatalf("pin %d has %.12q, want %.12q", pin, got, want)
			}
		}
	}
}

func TestAPinDividesTheWritesOfItsOwnEntry(t *testing.T) {
	r := newNests(t)[0]
	keys, long := r.keys(2), strings.Repeat("v", 2*maxPrefetchedValue)
	r.want(cell.OK, put(keys[1], long))
	before := Command{Step: Write, Ops: []cell.Op{put(keys[0], "before"), check(keys[1], 1)}}
	after := Command{Step: Write, Ops: []cell.Op{put(keys[0], "after"), put(keys[0], "later"), del(keys[1])}}
	r.apply(entry(r.wall, before, addPin(1, 1<<30), after), 3)
	if got := r.list(1, false, 10); !slices.Equal(got, []string{keys[0] + "=before", keys[1] + "=" + long}) {
		t.Errorf("the pin has %.30q", got)
	}
}

func TestThePinThatHasSavedMostEndsAtTheLimit(t *testing.T) {
	r := newNests(t)[0]
	keys, value := r.keys(10), strings.Repeat("v", 100)
	for _, key := range keys {
		r.want(cell.OK, put(key, value))
	}
	for i, key := range keys[:7] {
		if i == 0 || i == 5 {
			r.apply(entry(r.wall, addPin(uint64(1+i), 1000)), 3)
		}
		r.want(cell.OK, del(key))
	}
	r.reload()
	if pins := r.Pins(); !pins[0].Ended || pins[0].Bytes > 1000 || pins[1].Ended || len(r.list(6, false, 10)) != 5 {
		t.Errorf("the pins are %+v", pins)
	}
}
