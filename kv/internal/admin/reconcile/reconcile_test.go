package reconcile_test

import (
	"testing"

	"github.com/pogokv/pogokv/kv/internal/admin/reconcile"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
)

const nests, key = 3, "k"

// remains are the nests that survived, numbered from the home of key.
type remains struct {
	t      *testing.T
	tables []*store.Table
}

func nestAt(i int) ident.Nest { return (ident.Home(key, nests) + ident.Nest(i)) % nests }

func newRemains(t *testing.T) *remains {
	r := &remains{t: t}
	s, err := store.Open(store.Options{Dir: t.TempDir()})
	r.must(err)
	t.Cleanup(s.Abort)
	marks := map[*store.Staging]store.Mark{}
	for nest := range ident.Nest(nests) {
		staged, err := s.Stage(nest)
		r.must(err)
		marks[staged] = store.Mark{Index: 1, Term: 1}
	}
	r.tables, err = s.Install(marks)
	r.must(err)
	return r
}

func (r *remains) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *remains) state(i int) *state.State {
	s, err := state.Load(r.tables[nestAt(i)], nests)
	r.must(err)
	return s
}

func (r *remains) apply(i int, c state.Command) {
	var w codec.Writer
	state.BeginEntry(&w, 1)
	c.Write(&w)
	s := r.state(i)
	entry, err := s.Prefetch(w.B, true)
	if err != nil {
		r.t.Fatal(err)
	}
	effects, err := s.Apply(entry, store.Mark{}, 1)
	if r.must(err); effects.CommandResults[0].Refused {
		r.t.Fatalf("refused: %+v", c)
	}
}

// mendTo mends, and expects these records and nothing unfinished.
func (r *remains) mendTo(want [nests]state.Record) {
	r.t.Helper()
	_, err := reconcile.Tables(r.t.Context(), r.tables, nests, ident.FoundingHomes(nests), change.Catalog{})
	r.must(err)
	for i := range nests {
		s := r.state(i)
		got, err := s.Record(key)
		if r.must(err); got.Kind != want[i].Kind || got.Version != want[i].Version || got.Nest != want[i].Nest {
			r.t.Errorf("nest %d from home has %+v, want %+v", i, got, want[i])
		}
		if len(s.Prepared())+len(s.Committed()) > 0 || s.Meta().Counter < 1e12 {
			r.t.Errorf("nest %d from home is left with %v, %v and %+v", i, s.Prepared(), s.Committed(), s.Meta())
		}
	}
}

func live(version uint64) state.Record {
	return state.Record{Kind: state.Live, Cell: cell.Cell{Version: version}}
}

func grave(version uint64) state.Record {
	return state.Record{Kind: state.Tombstone, Cell: cell.Cell{Version: version}}
}

func trail(i int) state.Record { return state.Record{Kind: state.Trail, Nest: nestAt(i)} }

func TestEachKeyIsLeftInOneNestAtItsHighestVersion(t *testing.T) {
	for name, c := range map[string][2][nests]state.Record{
		"sound":                    {{trail(1), live(4)}, {trail(1), live(4)}},
		"home missed the move":     {{live(3), live(4)}, {trail(1), live(4)}},
		"host missed the return":   {{live(5), live(4)}, {live(5)}},
		"both have one version":    {{live(4), live(4)}, {live(4)}},
		"home is lost":             {{{}, {}, live(4)}, {trail(2), {}, live(4)}},
		"the host is lost":         {{trail(1)}, {}},
		"the trail is old":         {{trail(1), {}, live(4)}, {trail(2), {}, live(4)}},
		"the trail's cell is old":  {{trail(1), live(3), live(4)}, {trail(2), {}, live(4)}},
		"the other cell is old":    {{trail(1), live(4), live(3)}, {trail(1), live(4)}},
		"three have it":            {{live(2), live(4), live(3)}, {trail(1), live(4)}},
		"it was deleted elsewhere": {{live(3), grave(4)}, {trail(1), grave(4)}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRemains(t)
			for i, rec := range c[0] {
				r.must(r.state(i).Mend(key, rec))
			}
			r.mendTo(c[1])
		})
	}
}

func TestALockIsSettledAsItsAnchorDecided(t *testing.T) {
	attempt := state.TxnID{Anchor: nestAt(1), Term: 7, Number: 1}
	for committed, want := range map[bool]state.Record{false: live(3), true: live(9)} {
		r := newRemains(t)
		r.must(r.state(0).Mend(key, live(3)))
		r.apply(0, state.Command{Step: state.Prepare, Txn: attempt, Ops: []cell.Op{{Action: cell.Put, Key: key}}})
		if committed {
			r.apply(1, state.Command{Step: state.Commit, Txn: attempt, Others: []ident.Nest{nestAt(0)}, Version: 8})
		}
		r.mendTo([nests]state.Record{want})
	}
}

func TestAHalfDoneHandoverIsUndone(t *testing.T) {
	hash := uint64(ident.Hash(key))
	h := ident.Handover{Number: 1, Hashes: ident.Interval{Start: hash, End: hash + 1}, From: nestAt(0), To: nestAt(1)}
	part := func(step state.Step, op cell.Op) state.Command {
		spans := state.Spans{{Keys: cell.Range{End: "z"}, Hashes: h.Hashes}}
		return state.Command{Step: step, Txn: state.TxnID{Anchor: h.To}, Ops: []cell.Op{op}, Spans: spans, Batch: &state.Batch{Handover: h}, Openings: 9}
	}
	cellAt3, trailTo := cell.Op{Action: cell.Take, Key: key, Cell: cell.Cell{Version: 3}}, func(i int) cell.Op {
		return cell.Op{Action: cell.TakeTrail, Key: key, To: nestAt(i)}
	}
	for name, c := range map[string]struct {
		before      [nests]state.Record
		take        cell.Op
		gave, taken bool
		want        [nests]state.Record
	}{
		"it was only prepared":    {[nests]state.Record{live(3)}, cellAt3, true, false, [nests]state.Record{live(3)}},
		"it was not resolved":     {[nests]state.Record{live(3)}, cellAt3, true, true, [nests]state.Record{live(3)}},
		"the old home missed it":  {[nests]state.Record{live(2)}, cellAt3, false, true, [nests]state.Record{live(3)}},
		"a trail was handed over": {[nests]state.Record{trail(2), {}, live(3)}, trailTo(2), true, true, [nests]state.Record{trail(2), {}, live(3)}},
		"a guest became a native": {[nests]state.Record{trail(1), live(3)}, trailTo(1), true, true, [nests]state.Record{live(3)}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRemains(t)
			for i, rec := range c.before {
				r.must(r.state(i).Mend(key, rec))
			}
			if c.gave {
				r.apply(0, part(state.Prepare, cell.Op{Action: cell.Give, Key: key}))
			}
			if commit := part(state.Commit, c.take); c.taken {
				commit.Others = []ident.Nest{h.From}
				r.apply(1, commit)
			}
			r.mendTo(c.want)
			for i := range nests {
				s := r.state(i)
				guests, _, _, err := s.Guests(s.FetchGuests("", 10))
				if r.must(err); s.IsHome(key) != (i == 0) || s.IsLocked(key) || s.Openings() > 0 || (len(guests) > 0) != (i > 0 && c.want[i].IsHere()) {
					t.Errorf("nest %d from home is left with %+v and the guests %q", i, s.Home(), guests)
				}
			}
		})
	}
}

func TestACommittedDeletionOfARangeIsFinished(t *testing.T) {
	r := newRemains(t)
	txn := state.TxnID{Anchor: nestAt(1), Term: 1, Number: 1}
	spans := state.Spans{{Hashes: ident.AllHashes(), Changes: true, Deletes: true}}
	r.apply(0, state.Command{Step: state.Write, Ops: []cell.Op{{Action: cell.Put, Key: key}}})
	r.apply(0, state.Command{Step: state.Prepare, Txn: txn, Spans: spans})
	r.apply(1, state.Command{Step: state.Prepare, Txn: txn, Spans: spans})
	r.apply(1, state.Command{Step: state.Commit, Txn: txn, Others: []ident.Nest{nestAt(0)}})
	r.mendTo([nests]state.Record{})
	if r.state(0).IsLocked(key) || r.state(1).IsLocked(key) {
		t.Error("the range is still locked")
	}
}
