package load

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

func TestZipfTableHoldsTheExactDistribution(t *testing.T) {
	for _, n := range []int{1, 2, 3, 10, 20_000} {
		mass, sum := make([]float64, n), 0.0
		for i, column := range newZipfTable(n) {
			own := float64(column.own) / math.MaxUint32
			mass[i] += own / float64(n)
			mass[column.alias] += (1 - own) / float64(n)
			sum += math.Pow(float64(i+1), -0.99)
		}
		for i, got := range mass {
			if want := math.Pow(float64(i+1), -0.99) / sum; math.Abs(got/want-1) > 1e-4 {
				t.Fatalf("of %d ranks, %d has the chance %g, want %g", n, i, got, want)
			}
		}
	}
}

func TestEachDemandSendsItsShareOfCallsWhereItSays(t *testing.T) {
	const keys, stores, draws = 1000, 4, 50_000
	for _, c := range []struct {
		demand   Demand
		now      time.Duration
		from, to int
		want     float64
	}{
		{Uniform, 0, 0, 250, 0.25},
		{Zipfian, 0, 0, 1, 0.129},
		{Regional, time.Hour, 250, 500, 0.9},
		{Regional, 0, 0, 250, 0.033},
		{Sun, 0, 250, 500, 0.9},
		{Sun, time.Minute, 500, 750, 0.9},
		{Sun, 3 * time.Minute, 0, 250, 0.9},
	} {
		chooser, random := newChooser(&Options{Demand: c.demand, Keys: keys, Locality: DefaultLocality, Shift: time.Minute}, stores), rand.NewPCG(1, 2)
		hits := 0
		for range draws {
			if key := chooser.choose(random, 1, c.now); key < 0 || key >= keys {
				t.Fatalf("%s chose key %d", c.demand, key)
			} else if key >= c.from && key < c.to {
				hits++
			}
		}
		if got := float64(hits) / draws; math.Abs(got-c.want) > 0.01 {
			t.Errorf("%+v: the share is %.3f", c, got)
		}
	}
}

func TestKeysAreDistinctScatteredAndOfOneSize(t *testing.T) {
	const prefix = "bench-00000/"
	table, seen, starts := newKeyTable(prefix, 50_000), map[string]bool{}, map[byte]bool{}
	for i := range 50_000 {
		key := table.key(i)
		if len(key) != 24 || key != Key(prefix, i) || seen[key] {
			t.Fatalf("key %d is %q", i, key)
		}
		if seen[key] = true; i < 32 {
			starts[key[len(prefix)]] = true
		}
	}
	if len(starts) < 8 {
		t.Errorf("the favourite keys begin in only %d ways", len(starts))
	}
}
