package placement

import (
	"math"
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"
)

const keeper Node = 1

func noHolders(string) []Node { return nil }

func writesUntilOffered(l *Ledger, key string, writer Node) int {
	for writes := 1; writes < 1000; writes++ {
		l.Write(0, key, writer, writer, keeper)
		if ants := l.Swarm(0, keeper, noHolders); len(ants) == 1 && ants[0].To == writer {
			return writes
		}
	}
	return math.MaxInt
}

func TestReaderOfAQuietCellGetsACopyByItsSecondRead(t *testing.T) {
	l := NewLedger(0)
	if l.Read(0, "refused", 2, 0, Bid{Margin: minMargin}) {
		t.Error("granted without a slot")
	}
	if !l.Read(0, "eager", 2, 0, Bid{Accept: true, Margin: minMargin}) {
		t.Error("an eager reader waits")
	}
	wary := Bid{Accept: true, Margin: maxMargin}
	if l.Read(0, "wary", 2, 0, wary) || !l.Read(0.1, "wary", 2, 0, wary) {
		t.Error("a wary reader must get it on the second read")
	}
}

func TestOnlyOtherNodesWritesCountAgainstACopy(t *testing.T) {
	l, bid := NewLedger(0), Bid{Accept: true, Margin: minMargin}
	for range 5 {
		l.Write(0, "k", 2, 2, keeper)
	}
	if !l.Read(0, "k", 2, 0, bid) {
		t.Error("the writer got no copy")
	}
	reads := 1
	for !l.Read(0, "k", 3, 0, bid) {
		reads++
	}
	if reads != 5 {
		t.Errorf("a third node needed %d reads to outweigh 5 writes", reads)
	}
}

func TestCellIsCopiedSoonAfterItsWritersStop(t *testing.T) {
	l, bid := NewLedger(0), Bid{Accept: true, Margin: maxMargin}
	for range 100 {
		if l.Read(0, "k", 2, 0, bid) {
			t.Fatal("granted at one read a write")
		}
		l.Write(0, "k", keeper, keeper, keeper)
		l.Write(0, "other", keeper, keeper, keeper)
	}
	for reads := 1; !l.Read(0, "other", 2, 0, bid); reads++ {
		if reads == sureStreak {
			t.Fatal("old writes still prevent a copy")
		}
	}
}

func TestCellsForOneWriterSwarmAsOneAnt(t *testing.T) {
	const visitor = 99
	l := NewLedger(0)
	for range 3 {
		l.Write(0, "a", 2, 2, keeper)
		l.Write(0, "b", 3, 3, keeper)
		l.Write(0, "c", visitor, 2, keeper)
		l.Write(0, "d", visitor, keeper, keeper)
		l.Write(0, "gone", 2, 2, keeper)
	}
	l.Forget("gone")
	if early := l.Swarm(0, keeper, noHolders); len(early) > 0 {
		t.Errorf("offered in the middle of a burst: %v", early)
	}
	got := map[Node]string{}
	for _, a := range l.Swarm(0, keeper, noHolders) {
		for _, cell := range a.Cells {
			got[a.To] += cell.Key
		}
	}
	if want := (map[Node]string{2: "ac", 3: "b"}); !reflect.DeepEqual(got, want) {
		t.Errorf("ants: %v, want %v", got, want)
	}
	if again := l.Swarm(0, keeper, noHolders); len(again) > 0 {
		t.Errorf("offered again without a write: %v", again)
	}
}

func TestKeeperKeepsACellOnlyWhileItsReadsOutweighAWriter(t *testing.T) {
	l := NewLedger(0)
	l.loyalty = 0
	for range 100 {
		for range 10 {
			l.Read(0, "k", keeper, 0, Bid{})
		}
		l.Write(0, "k", 2, 2, keeper)
		if ants := l.Swarm(0, keeper, noHolders); len(ants) > 0 {
			t.Fatalf("offered: %v", ants)
		}
	}
	if got := writesUntilOffered(l, "k", 2); got > 25 {
		t.Errorf("once the reads stop: offered after %d writes", got)
	}
}

func TestCountersTravelAndEachMoveRaisesTheBar(t *testing.T) {
	from, to := NewLedger(0), NewLedger(0)
	from.Write(7, "k", 99, 2, keeper)
	from.Read(7, "k", 3, 0, Bid{})
	to.Arrive(100, "k", from.Demand(8, "k"))
	want := Demand{Moves: 0.5, Nodes: nil}
	if got := to.Demand(100, "k").Nodes; !reflect.DeepEqual(got, []Counter{{Node: 2, Writes: 0.5}, {Node: 3, Reads: 0.5}}) {
		t.Errorf("on arrival: %+v", got)
	}
	if got := to.Demand(104, "k"); !reflect.DeepEqual(got, want) {
		t.Errorf("four half-lives later: %+v", got)
	}
	last := 0
	for _, moves := range []float32{0, 1, 2, 100} {
		l := NewLedger(0)
		l.Arrive(0, "k", Demand{Moves: moves})
		writes := writesUntilOffered(l, "k", 2)
		if writes <= last || writes > 100 {
			t.Errorf("after %v moves: offered after %d writes, and after %d with fewer", moves, writes, last)
		}
		last = writes
	}
}

// The counters start empty, which is when chance looks most like a pattern.
func TestRandomWritersMoveAlmostNothingButASteadyOneDoes(t *testing.T) {
	for name, load := range map[string]struct{ keys, writesPerRound int }{"uniform": {1250, 500}, "hot": {2, 500}} {
		l, rnd := NewLedger(0), rand.New(rand.NewPCG(1, 1))
		const rounds = 200
		offers := 0
		for range rounds {
			for range load.writesPerRound {
				writer, key := Node(1+rnd.IntN(3)), strconv.Itoa(rnd.IntN(load.keys))
				l.Write(0, key, writer, writer, keeper)
			}
			for _, a := range l.Swarm(0, keeper, noHolders) {
				offers += len(a.Cells)
			}
		}
		if offers > load.keys/25 {
			t.Errorf("%s: %d offers in %d writes", name, offers, rounds*load.writesPerRound)
		}
		if got := writesUntilOffered(l, "0", 2); got > 25 {
			t.Errorf("%s: a steady writer was offered the cell after %d writes", name, got)
		}
	}
}

func TestBurstFromOneWriterDoesNotMoveAHotSharedCell(t *testing.T) {
	l := NewLedger(0)
	for i := range 300 {
		l.Write(0, "k", Node(1+i%3), Node(1+i%3), keeper)
	}
	for range 30 {
		l.Write(0, "k", 2, 2, keeper)
	}
	if ants := l.Swarm(0, keeper, noHolders); len(ants) > 0 {
		t.Errorf("offered: %v", ants)
	}
	if got := writesUntilOffered(l, "k", 2); got != 1 {
		t.Errorf("when the burst goes on: offered after %d more writes", got)
	}
}

func TestBurstThatGoesOnMovesItsCell(t *testing.T) {
	l := NewLedger(0)
	writes := 0
	for len(l.Swarm(0, keeper, noHolders)) == 0 && writes < 100 {
		for range busyWrites {
			l.Write(0, "k", 2, 2, keeper)
			writes++
		}
	}
	if writes < longBurst || writes > longBurst+2*busyWrites {
		t.Errorf("offered after %d writes", writes)
	}
}

func TestManyLightReadersShareThePriceOfCopies(t *testing.T) {
	l, rnd := NewLedger(0), rand.New(rand.NewPCG(1, 1))
	for range 100 {
		l.Write(0, "k", keeper, keeper, keeper)
		for range 19 {
			l.Read(0, "k", Node(2+rnd.IntN(99)), 0, Bid{})
		}
	}
	granted := func(copies int) (n int) {
		for reader := range Node(99) {
			a := l.open(0, "k")
			if a.earnsCopy(a.usage(2+reader), copies, Bid{Accept: true, Margin: minMargin}, Sites{}) {
				n++
			}
		}
		return n
	}
	if first, late := granted(0), granted(64); first < 50 || late > 0 {
		t.Errorf("%d of 99 readers earn the first copy, and %d the 65th", first, late)
	}
}

func TestManyReadersOfOneCellAreBounded(t *testing.T) {
	l := NewLedger(0)
	for reader := range Node(1000) {
		l.Read(0, "k", reader+1, 0, Bid{})
	}
	if got := len(l.Demand(0, "k").Nodes); got != maxUsages {
		t.Errorf("%d counters", got)
	}
}

func TestAccessFormulasGiveKnownValues(t *testing.T) {
	for a, want := range map[Access][4]float64{
		{4, 8, 0}:   {1, 2.679688, 8, 2.943036},
		{20, 10, 0}: {0.5, 3.773536, 10, 3.678794},
		{20, 10, 1}: {0.256410, 2.209301, 5, 2.130613},
		{12, 4, 3}:  {0.088889, 0.495734, 1, 0.460813},
	} {
		for i, got := range [4]float64{a.BestProbability(), a.BestGain(), float64(a.BestUsers()), a.LimitGain()} {
			if math.Abs(got-want[i]) > 1e-6 {
				t.Errorf("%+v: figure %d is %v, want %v", a, i, got, want[i])
			}
		}
	}
	if partitioned, pooled := 9*(Access{3, 1, 1}).BestGain(), (Access{27, 9, 1}).BestGain(); partitioned <= pooled {
		t.Errorf("partitioning gains %v, pooling %v", partitioned, pooled)
	}
}

func BenchmarkRemoteReadAndWrite(b *testing.B) {
	c, l := NewColony(Params{}), NewLedger(0)
	keys := make([]string, 5000)
	for i := range keys {
		keys[i] = "user/" + strconv.Itoa(1e9+i)
	}
	for i := 0; b.Loop(); i++ {
		key, node := keys[i%len(keys)], Node(1+i%3)
		l.Read(0, key, node, 0, c.Ask(key))
		l.Write(0, key, node, node, keeper)
	}
}
