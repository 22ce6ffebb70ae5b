package placement

import (
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const round = 250 * time.Millisecond

// fetch reads a cell from afar, and takes the copy if the colony bids for it.
func fetch(c *Colony, key string, bytes int) bool { return c.Ask(key).Accept && c.AddCopy(key, bytes) }

func TestHeatIsCappedHalvesAndIsForgotten(t *testing.T) {
	c := NewColony(Params{MaxCells: 100, HalfLife: time.Second})
	c.Use("k", 1000)
	c.Learn(time.Second)
	if got := c.heat("k"); got != maxHeat/2 {
		t.Errorf("after a half-life of time: heat %v", got)
	}
	for range 4 {
		c.Events(1e6)
		c.Learn(0)
	}
	if got := c.heat("k"); got != maxHeat/4 {
		t.Errorf("after four very busy rounds: heat %v", got)
	}
	c.Learn(5 * time.Second)
	if got := c.heat("k"); got != 0 {
		t.Errorf("long after: heat %v", got)
	}
}

func TestUnusedCopiesGoAndUnusedCellsGoHome(t *testing.T) {
	c := NewColony(Params{HalfLife: time.Second})
	fetch(c, "used copy", 1)
	fetch(c, "idle copy", 1)
	c.Offer("used cell", 3, false)
	c.Offer("idle cell", 3, false)
	var superfluous, homeward []string
	for range 40 {
		c.Use("used copy", 1)
		c.Use("used cell", 1)
		plan := c.Learn(round)
		superfluous, homeward = append(superfluous, plan.Superfluous...), append(homeward, plan.Homeward...)
	}
	if !slices.Equal(superfluous, []string{"idle copy"}) {
		t.Errorf("superfluous: %q", superfluous)
	}
	if len(homeward) < 2 || len(homeward) > 4 || !slices.Equal(slices.Compact(homeward), []string{"idle cell"}) {
		t.Errorf("homeward: %q, want the idle cell and a reminder or so", homeward)
	}
	if got := c.Census(); got.Copies != 1 || got.Kept != 2 {
		t.Errorf("before the release: %+v", got)
	}
	c.Release("idle cell")
	if got := c.Census(); got.Slots != 2 || len(got.Ants) == 0 {
		t.Errorf("after the release: %+v", got)
	}
}

func TestCellBoundForHomeStaysIfItIsUsedAgain(t *testing.T) {
	c := NewColony(Params{})
	c.Inherit("k")
	if plan := c.Learn(round); len(plan.Homeward) > 0 {
		t.Fatal("an inherited cell was sent home at once")
	}
	if plan := c.Learn(10 * DefaultHalfLife); len(plan.Homeward) != 1 {
		t.Fatalf("plan: %+v", plan)
	}
	c.Use("k", 1)
	for range 3 * remindAfter {
		if plan := c.Learn(round); len(plan.Homeward) > 0 {
			t.Fatal("it was named again")
		}
	}
}

func TestInheritedExcessIsShedColdestFirst(t *testing.T) {
	c := NewColony(Params{MaxCells: 100})
	for i := range 300 {
		c.Inherit(strconv.Itoa(i))
	}
	c.Use("0", 3)
	if c.Offer("new", 4, false) || c.AddCopy("new", 1) || !c.Offer("new", 4, true) {
		t.Error("a full colony must take only the cells whose home it is")
	}
	homeward := c.Learn(round).Homeward
	if len(homeward) <= 200 || len(homeward) > 220 || slices.Contains(homeward, "0") {
		t.Errorf("%d cells go home, from %q on", len(homeward), homeward[:1])
	}
}

func TestHotCellsDisplaceColdOnes(t *testing.T) {
	for name, p := range map[string]Params{"slots": {MaxCells: 100}, "bytes": {MaxCopyBytes: 1000}} {
		p.HalfLife = 10 * time.Second
		c := NewColony(p)
		for i := range 500 {
			fetch(c, "cold"+strconv.Itoa(i), 10)
		}
		held := map[string]bool{}
		for range 40 {
			for i := range 30 {
				if key := "hot" + strconv.Itoa(i); held[key] {
					c.Use(key, 1)
				} else {
					held[key] = fetch(c, key, 10)
				}
			}
			for _, key := range c.Learn(round).Superfluous {
				held[key] = false
			}
		}
		for key, ok := range held {
			if !ok && strings.HasPrefix(key, "hot") {
				t.Errorf("short of %s: no copy of %s", name, key)
			}
		}
	}
}

func TestCopyThatCostsMoreThanItSavesGoes(t *testing.T) {
	c := NewColony(Params{})
	fetch(c, "k", 1)
	for range 100 {
		c.Use("k", 2)
		if !c.Refresh("k", 1, 1, 1) {
			t.Fatal("dropped at two reads a write")
		}
	}
	for range maxHeat {
		c.Use("k", 1)
		c.Refresh("k", 1, 1, 1)
		c.Refresh("k", 1, 1, 1)
	}
	if c.Census().Slots != 0 {
		t.Error("kept at two writes a read")
	}
}

func TestUnreadCopyGoesHoweverHotAndCheapItWas(t *testing.T) {
	for _, holders := range []int{0, 1, cheapestCopies, 100} {
		c := NewColony(Params{})
		fetch(c, "k", 1)
		c.Use("k", 1000)
		for writes := 1; c.Refresh("k", 1, 1, holders); writes++ {
			if writes == maxUnread {
				t.Fatalf("with %d holders the copy has outlived %d writes", holders, writes)
			}
			c.Ask("k") // It finds the copy invalid.
		}
		l := NewLedger(0)
		for range 20 {
			l.Write(0, "k", keeper, keeper, keeper)
			for range 3 {
				if l.Read(0, "k", 2, 0, c.Ask("k")) {
					t.Fatalf("with %d holders the useless copy is granted again", holders)
				}
			}
		}
		for reads := 4; !l.Read(0, "k", 2, 0, c.Ask("k")); reads++ {
			if reads == sureStreak {
				t.Fatal("no copy after the writes have stopped")
			}
		}
	}
}

func TestMarginFollowsTheFateOfNewCopies(t *testing.T) {
	c := NewColony(Params{})
	for i := range 200 {
		fetch(c, strconv.Itoa(i), 1)
		c.Refresh(strconv.Itoa(i), 1, 1, 1)
	}
	if got := c.Ask("k").Margin; got != maxMargin {
		t.Errorf("after wasted copies: margin %v", got)
	}
	for i := range 200 {
		fetch(c, strconv.Itoa(i), 1)
		c.Use(strconv.Itoa(i), 1)
	}
	if got := c.Ask("k").Margin; got != minMargin {
		t.Errorf("after useful copies: margin %v", got)
	}
}

func TestSlotsMatchAPlainModelAndKeepTheirBounds(t *testing.T) {
	const maxCells, maxBytes = 20, 600
	c := NewColony(Params{MaxCells: maxCells, MaxCopyBytes: maxBytes, HalfLife: 5 * time.Second})
	copies, kept := map[string]int{}, map[string]bool{}
	rnd := rand.New(rand.NewPCG(1, 1))
	for i := range 50_000 {
		key, size := strconv.Itoa(rnd.IntN(60)), rnd.IntN(100)
		holdIf := func(ok bool) {
			if copies[key] = size; !ok {
				delete(copies, key)
			}
		}
		switch rnd.IntN(8) {
		case 0:
			c.Use(key, rnd.IntN(3))
		case 1, 2:
			c.Ask(key)
			holdIf(c.AddCopy(key, size))
		case 3:
			holdIf(c.Refresh(key, size, rnd.IntN(4), rnd.IntN(4)))
		case 4:
			c.DropCopy(key)
			delete(copies, key)
		case 5:
			if home := rnd.IntN(2) == 0; c.Offer(key, 2, home) && !home {
				kept[key] = true
			}
		case 6:
			c.Release(key)
			delete(kept, key)
		case 7:
			plan := c.Learn(round)
			for _, key := range plan.Superfluous {
				delete(copies, key)
			}
			if slices.ContainsFunc(plan.Homeward, func(key string) bool { return !kept[key] }) {
				t.Fatalf("step %d: %q are not all kept here", i, plan.Homeward)
			}
		}
		slots, bytes, inAnts := len(kept), 0, c.homeward.size
		for key, size := range copies {
			if bytes += size; !kept[key] {
				slots++
			}
		}
		got := c.Census()
		for _, a := range got.Ants {
			inAnts += a.Cells
		}
		if got.Slots != slots || got.Kept != len(kept) || inAnts != slots || slots > maxCells || bytes > maxBytes || c.bytes != int64(bytes) {
			t.Fatalf("step %d: %+v with %d bytes, want %d slots, %d kept, %d bytes", i, got, c.bytes, slots, len(kept), bytes)
		}
	}
}

func TestNonsenseFromAPeerPoisonsNoCounter(t *testing.T) {
	nan := float32(math.NaN())
	c, l := NewColony(Params{}), NewLedger(0)
	if c.Offer("k", nan, false) || !c.Offer("k", nan, true) || c.heat("k") != 0 {
		t.Errorf("heat %v", c.heat("k"))
	}
	l.Arrive(0, "k", Demand{Moves: nan, Nodes: []Counter{{Node: 1, Reads: -1, Writes: float32(math.Inf(1))}, {Node: 3, Writes: nan}}})
	if got := writesUntilOffered(l, "k", 2); got > 30 {
		t.Errorf("offered after %d writes", got)
	}
}

func TestHotPathAndIdleRoundDoNotAllocate(t *testing.T) {
	c, l := NewColony(Params{}), NewLedger(0)
	const key = "a key that is longer than one word"
	fetch(c, "held", 1)
	if got := testing.AllocsPerRun(100, func() {
		c.Use("held", 1)
		c.Use(key, 1)
		l.Read(c.Clock(), key, 2, 0, c.Ask(key))
		l.Write(c.Clock(), key, 1, 1, 1)
		l.Write(c.Clock(), key, 1, 1, 1)
		l.Write(c.Clock(), key, 2, 2, 1)
		c.Learn(round)
		l.Swarm(c.Clock(), 1, noHolders)
	}); got != 0 {
		t.Errorf("%v allocations", got)
	}
}

func TestCountersStaySmallHoweverManyKeysPass(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	c, l := NewColony(Params{}), NewLedger(math.MaxInt)
	long := strings.Repeat("k", 4000)
	for i := range 2 * maxCounters {
		key := strconv.Itoa(i)
		if i%100 == 0 {
			key += long
			l.Write(0, key, 2, 2, 1)
			l.Write(0, key, 2, 2, 1)
		}
		c.Ask(key)
		l.Write(0, key, 2, 2, 1)
	}
	if grown := heap() - before; grown > 8<<20 {
		t.Errorf("the heap grew by %d KiB", grown>>10)
	}
	l.Swarm(0, 1, noHolders)
	if got := writesUntilOffered(l, "k", 2); got > 3 || !fetch(c, "k", 1) {
		t.Errorf("full tables no longer learn: offered after %d writes", got)
	}
}
