package store

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// A model is what one table should hold.
type model struct {
	table   *Table
	now     contents
	index   uint64
	history map[uint64]contents // At each commit that a crash may go back to.
}

type heldView struct {
	*View
	index uint64
	want  contents
}

// A simulation does random things to a store and to plain maps.
type simulation struct {
	*testing.T
	rnd      *rand.Rand
	opts     Options
	mapBytes int64
	s        *Store
	models   [3]*model
	views    []heldView
	compact  chan error // Of a compaction running in the background.
}

func TestStoreMatchesAPlainMap(t *testing.T) {
	bothMappings(t, func(t *testing.T, mapBytes int64) {
		for seed, flushBytes := range []int{2 << 10, 32 << 10, 0} {
			t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
				t.Parallel()
				x := &simulation{T: t, rnd: rand.New(rand.NewPCG(uint64(seed), uint64(mapBytes))), mapBytes: mapBytes}
				x.opts = Options{Dir: t.TempDir(), Hooks: &hooks.Hooks{FlushBytes: flushBytes}, Fatal: func(err error) { t.Error(err) }}
				x.s = mustOpenMapped(t, x.opts, mapBytes)
				for nest := range x.models {
					x.install(nest)
				}
				for range 6000 {
					x.step()
				}
				x.reopen(false)
			})
		}
	})
}

func (x *simulation) key() string {
	if x.rnd.IntN(50) == 0 {
		return []string{"", "\x00", "\xff", strings.Repeat("k", maxKeyBytes)}[x.rnd.IntN(4)]
	}
	return fmt.Sprint(x.rnd.IntN(400))
}

func (x *simulation) space() Space { return []Space{0, 'c', 'c', 'c', 'd', 255}[x.rnd.IntN(6)] }

func (x *simulation) value() string {
	return strings.Repeat(fmt.Sprint(x.rnd.IntN(1000)), []int{0, 1, 5, 30, 30, 30, 30, 1500}[x.rnd.IntN(8)])
}

func markAt(index uint64) Mark {
	return Mark{Index: index, Term: index / 7, Config: fmt.Append(nil, index/5)}
}

func (x *simulation) step() {
	nest := x.rnd.IntN(len(x.models))
	m, space, key := x.models[nest], x.space(), x.key()
	full := string(appendKey(nil, space, key))
	switch n := x.rnd.IntN(1000); {
	case n < 400:
		m.now[full] = x.value()
		m.table.Set(space, key, []byte(m.now[full]))
	case n < 520:
		delete(m.now, full)
		m.table.Delete(space, key)
	case n < 760:
		got, ok, err := m.table.Get(space, key)
		if want, wantOK := m.now[full]; err != nil || ok != wantOK || string(got) != want {
			x.Fatalf("Get(%.20q) = %.20q, %v, %v; want %.20q, %v", full, got, ok, err, want, wantOK)
		}
	case n < 860:
		x.compareRange(m, space)
	case n < 950:
		m.index++
		m.table.Commit(markAt(m.index))
		m.history[m.index] = maps.Clone(m.now)
	case n < 970:
		m.table.Rollback()
		m.now = maps.Clone(m.history[m.index])
	case n < 980:
		v, err := m.table.View()
		check(x, err)
		if x.views = append(x.views, heldView{v, m.index, m.history[m.index]}); x.mapBytes == 0 {
			x.compareViews()
		}
	case n < 983:
		x.compareViews()
	case n < 990:
		check(x, x.s.Flush(x.Context()))
		if got := m.table.Durable().Index; got != m.index {
			x.Fatalf("durable at %d after a flush, want %d", got, m.index)
		}
	case n < 994:
		x.awaitCompaction()
		x.compact = make(chan error, 1)
		go func(s *Store, done chan error) { done <- s.Compact(x.Context()) }(x.s, x.compact)
	case n < 995:
		check(x, x.s.Drop(m.table))
		x.install(nest)
	case n < 997:
		x.install(nest)
	default:
		x.reopen(n < 999)
	}
}

// rangeReverse is Table.Range from the end, in small spans.
func rangeReverse(t *Table, space Space, start, end string, fn func(string, []byte) bool) error {
	for {
		next, current, err := t.RangeSpan(t.FetchReverse(space, start, end, 37, batchBytes), fn)
		if !current {
			continue
		}
		if end = next; next == "" {
			return err
		}
	}
}

func (x *simulation) compareRange(m *model, space Space) {
	var start, end string
	if x.rnd.IntN(2) == 0 {
		start = x.key()
	}
	if x.rnd.IntN(2) == 0 {
		end = x.key()
	}
	var want, got []string
	for k := range m.now {
		if Space(k[0]) == space && k[1:] >= start && (end == "" || k[1:] < end) {
			want = append(want, k[1:])
		}
	}
	slices.Sort(want)
	limit := 1 + x.rnd.IntN(len(want)+3)
	walk := m.table.Range
	if x.rnd.IntN(2) == 0 {
		slices.Reverse(want)
		walk = func(space Space, start, end string, fn func(string, []byte) bool) error {
			return rangeReverse(m.table, space, start, end, fn)
		}
	}
	check(x, walk(space, start, end, func(key string, value []byte) bool {
		if string(value) != m.now[string(appendKey(nil, space, key))] {
			x.Errorf("Range gave the wrong value for %.20q", key)
		}
		got = append(got, key)
		return len(got) < limit
	}))
	if want = want[:min(limit, len(want))]; !slices.Equal(got, want) {
		x.Fatalf("Range(%d, %.20q, %.20q) = %.20q, want %.20q", space, start, end, got, want)
	}
}

func (x *simulation) compareViews() {
	for _, v := range x.views {
		got, err := readView(v.View)
		check(x, err)
		if v.Mark().Index != v.index || !maps.Equal(got, v.want) {
			x.Fatalf("the view taken at %d has changed", v.index)
		}
		v.Close()
	}
	x.views = nil
}

func (x *simulation) awaitCompaction() {
	if x.compact != nil {
		check(x, <-x.compact)
		x.compact = nil
	}
}

func (x *simulation) install(nest int) {
	c := contents{}
	for range x.rnd.IntN(300) {
		c[string(appendKey(nil, x.space(), x.key()))] = x.value()
	}
	index := x.rnd.Uint64N(1000)
	table, err := tryInstall(x.s, ident.Nest(nest), markAt(index), c)
	check(x, err)
	x.models[nest] = &model{table: table, now: maps.Clone(c), index: index, history: map[uint64]contents{index: c}}
}

func (x *simulation) reopen(crash bool) {
	x.compareViews()
	x.awaitCompaction()
	if crash {
		x.s.Abort()
	} else {
		check(x, x.s.Close())
	}
	x.s = mustOpenMapped(x, x.opts, x.mapBytes)
	check(x, x.s.Verify(x.Context()))
	for nest, m := range x.models {
		table := x.s.Tables()[nest]
		mark := table.Mark()
		if mark.Index < m.table.Durable().Index || !crash && mark.Index != m.index || fmt.Sprint(mark) != fmt.Sprint(markAt(mark.Index)) {
			x.Fatalf("reopened at %v; %d was durable and %d committed", mark, m.table.Durable().Index, m.index)
		}
		c := m.history[mark.Index]
		wantContents(x, table, c)
		*m = model{table: table, now: maps.Clone(c), index: mark.Index, history: map[uint64]contents{mark.Index: c}}
	}
}
