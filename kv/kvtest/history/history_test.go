package history

import (
	"testing"
	"time"
)

// put writes value at version, between two times. Version 0 is one not told.
func put(call, ret time.Duration, value, version uint64, outcome Outcome) Op {
	return Op{Kind: Put, Call: call, Return: ret, Cell: Cell{Value: value, Version: version}, Outcome: outcome}
}

func del(call, ret time.Duration, outcome Outcome) Op {
	return Op{Kind: Delete, Call: call, Return: ret, Outcome: outcome, Found: outcome == Done}
}

func get(call, ret time.Duration, value, version uint64) Op {
	return Op{Kind: Get, Call: call, Return: ret, Cell: Cell{Value: value, Version: version}}
}

func (op Op) when(version uint64) Op {
	op.Conditional, op.IfVersion = true, version
	return op
}

func (op Op) until(deadline time.Duration) Op {
	op.Expires = deadline
	return op
}

func (op Op) as(kind Kind) Op {
	op.Kind = kind
	return op
}

// wantVerdict requires one violation of the named check, or with "" none.
func wantVerdict(t *testing.T, story string, h History, check string) {
	t.Helper()
	found := h.Check(t.Context(), time.Minute)
	if check == "" && len(found) > 0 || check != "" && (len(found) != 1 || found[0].Check != check) {
		t.Errorf("%s: found %v, want %q", story, found, check)
	}
}

func TestRegisters(t *testing.T) {
	const illegal = "not linearizable"
	one, two := put(1, 2, 1, 10, Done), put(3, 4, 2, 20, Done)
	mortal := one.until(50)
	for _, c := range []struct {
		story, check string
		ops          []Op
	}{
		{"reads during a write see either", "", []Op{one, put(3, 9, 2, 20, Done), get(4, 5, 1, 10), get(6, 7, 2, 20)}},
		{"a read goes back", illegal, []Op{one, put(3, 9, 2, 20, Done), get(4, 5, 2, 20), get(6, 7, 1, 10)}},
		{"a read is stale", "stale read", []Op{one, two, get(5, 6, 1, 10)}},
		{"a write is lost", "lost write", []Op{one, two, get(5, 6, 1, 10).as(Final)}},
		{"a key vanishes", illegal, []Op{one, get(5, 6, 0, 0).as(Final)}},
		{"a scan skips a key", illegal, []Op{one, get(5, 6, 0, 0).as(Scanned), get(7, 8, 1, 10)}},
		{"a deleted key returns", illegal, []Op{one, del(3, 4, Done), get(5, 6, 1, 10)}},
		{"a delete finds what is not there", illegal, []Op{del(3, 4, Done)}},
		{"a value comes from nowhere", "phantom value", []Op{one, get(3, 4, 9, 10)}},
		{"a value is read before it is put", illegal, []Op{get(1, 2, 1, 10), put(3, 4, 1, 0, Unknown)}},
		{"a value changes its version", illegal, []Op{one, get(3, 4, 1, 11)}},
		{"a version falls after a delete", illegal, []Op{one, del(3, 4, Done), put(5, 6, 2, 9, Done)}},

		{"conditions work", "", []Op{one.when(0), two.when(10), put(5, 6, 3, 0, Failed).when(10), del(7, 8, Done).when(20)}},
		{"two swaps win", illegal, []Op{one, two.when(10), put(3, 4, 3, 30, Done).when(10)}},
		{"a true condition fails", illegal, []Op{one, put(3, 4, 2, 0, Failed).when(10)}},
		{"a failed put is seen", "refused write applied", []Op{one, put(3, 4, 2, 0, Failed).when(0), get(5, 6, 2, 20)}},
		{"a refused put is seen", "refused write applied", []Op{put(1, 2, 1, 0, Refused), get(5, 6, 1, 10)}},
		{"a refused delete works", illegal, []Op{one, del(3, 4, Refused), get(5, 6, 0, 0)}},

		{"an unknown put never lands", "", []Op{one, put(3, 4, 2, 0, Unknown).when(0), get(5, 6, 1, 10)}},
		{"an unknown put lands late", "", []Op{one, put(3, 4, 2, 0, Unknown), get(5, 6, 1, 10), get(7, 8, 2, 20)}},
		{"an unknown put lands unseen", "", []Op{one, put(3, 4, 2, 0, Unknown), put(5, 6, 3, 0, Failed).when(10)}},
		{"an unknown delete lands", "", []Op{one, del(3, 4, Unknown), get(5, 6, 0, 0)}},
		{"an unknown put lands twice", illegal, []Op{put(1, 2, 1, 0, Unknown), get(3, 4, 1, 10), get(5, 6, 1, 11)}},
		{"an unknown delete lands twice", illegal, []Op{one, del(2, 3, Unknown), get(4, 5, 0, 0), put(6, 7, 2, 20, Done), get(8, 9, 0, 0)}},

		{"a cell expires on time", "", []Op{mortal, get(40, 60, 1, 10).until(50), get(45, 65, 0, 0), put(70, 71, 2, 20, Done).when(0)}},
		{"a cell expires early", illegal, []Op{mortal, get(40, 45, 0, 0)}},
		{"a cell outlives its deadline", illegal, []Op{mortal, get(55, 60, 1, 10).until(50)}},
		{"a cell loses its deadline", illegal, []Op{mortal, get(5, 6, 1, 10)}},
		{"an old deadline takes a new cell", illegal, []Op{mortal, two, get(55, 60, 0, 0)}},
	} {
		wantVerdict(t, c.story, History{Ops: map[string][]Op{"k": c.ops}}, c.check)
	}
}

func TestASearchThatRunsOutOfTimeIsNoPass(t *testing.T) {
	ops := []Op{get(100, 101, 1, 10), get(102, 103, 1, 11)}
	for value := range uint64(60) {
		ops = append(ops, put(1, 2, value+1, 0, Unknown))
	}
	h := History{Ops: map[string][]Op{"k": ops}}
	if found := h.Check(t.Context(), time.Millisecond); len(found) != 1 || found[0].Check != "undecided" {
		t.Errorf("found %v", found)
	}
}

func TestScans(t *testing.T) {
	for story, keys := range map[string][]string{
		"out of order": {"c", "b"}, "twice": {"b", "b"}, "before the range": {"a"}, "at its end": {"d"},
	} {
		wantVerdict(t, story, History{Scans: []Scan{{"b", "d", keys}}}, "scan")
	}
	wantVerdict(t, "in order", History{Scans: []Scan{{"b", "d", []string{"b", "c"}}}}, "")
}

func TestWatches(t *testing.T) {
	ops := map[string][]Op{"k": {put(1, 2, 1, 10, Done), del(5, 6, Done), put(7, 8, 2, 20, Done), put(9, 10, 3, 0, Refused)}}
	saw := func(at time.Duration, value, version uint64) Sighting {
		return Sighting{Key: "k", At: at, Cell: Cell{Value: value, Version: version}}
	}
	listed := func(s Sighting) Sighting {
		s.Listed = true
		return s
	}
	for _, c := range []struct {
		story, check string
		watch        []Sighting
	}{
		{"it tells all", "", []Sighting{saw(3, 1, 10), listed(saw(4, 1, 10)), saw(20, 0, 0), saw(21, 2, 20)}},
		{"it skips", "", []Sighting{saw(20, 2, 20)}},
		{"it goes back", "watch", []Sighting{saw(20, 2, 20), saw(21, 1, 10)}},
		{"it goes back after a reset", "watch", []Sighting{saw(20, 2, 20), listed(saw(21, 1, 10))}},
		{"it repeats", "watch", []Sighting{saw(20, 2, 20), saw(21, 2, 20)}},
		{"it revives", "watch", []Sighting{saw(3, 1, 10), saw(20, 0, 0), listed(saw(21, 1, 10))}},
		{"it foresees", "watch", []Sighting{saw(3, 2, 20)}},
		{"it tells of a refused put", "watch", []Sighting{saw(20, 3, 30)}},
		{"it invents a delete", "watch", []Sighting{saw(20, 2, 20), saw(21, 0, 0)}},
	} {
		wantVerdict(t, c.story, History{Ops: ops, Watches: [][]Sighting{c.watch}}, c.check)
	}
}

func TestTheBank(t *testing.T) {
	wantVerdict(t, "money is kept", History{Total: 5, Audits: []Audit{{Balances: []int64{2, 3}}}}, "")
	wantVerdict(t, "money appears", History{Total: 5, Audits: []Audit{{Balances: []int64{3, 3}}}}, "total")
	first := Transfer{Outcome: Done, Count: 1}
	for _, c := range []struct {
		story, check string
		transfers    []Transfer
	}{
		{"an unknown one lands or not", "", []Transfer{first, {Outcome: Unknown}, {0, Done, 3}, {Outcome: Unknown}, {0, Done, 4}}},
		{"tellers count apart", "", []Transfer{first, {1, Done, 1}}},
		{"one is lost", "lost write", []Transfer{first, first}},
		{"a refused one lands", "refused write applied", []Transfer{first, {Outcome: Refused}, {0, Done, 3}}},
		{"an unknown one lands twice", "refused write applied", []Transfer{first, {Outcome: Unknown}, {0, Done, 4}}},
	} {
		wantVerdict(t, c.story, History{Transfers: c.transfers}, c.check)
	}
}
