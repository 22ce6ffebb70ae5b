package sim

import (
	"cmp"
	"slices"
)

// A rate is the reads and writes of one key that one node is expected to make in a phase.
type rate struct{ reads, writes float64 }

// An oracle knows every rate, but not the order of the operations. Before each
// phase it puts cells and copies where they save most, within each node's slots.
// It chooses greedily, so it shows what can be reached and is not a strict bound.
type oracle struct {
	*cluster
	slots   int
	charged bool // It weighs the charges too, and not only what callers wait for.
}

// A claim is a use for one of a node's slots.
type claim struct {
	key    int
	saving float64
	keep   bool // To be the cell's keeper, rather than hold a copy.
}

// plan places every cell. ratesOf fills in one key's rates, by node.
func (o *oracle) plan(ratesOf func(key int, rates []rate)) {
	rates := make([]rate, o.nodes)
	keepers, holders := slices.Clone(o.homes), make([][]int, len(o.homes))
	for node, claims := range o.bestClaims(ratesOf) {
		for _, c := range claims {
			if c.keep {
				keepers[c.key] = node
			} else {
				holders[c.key] = append(holders[c.key], node)
			}
		}
	}
	for key, keeper := range keepers {
		if keeper != o.keepers[key] {
			o.move(key, keeper)
		}
		wanted := slices.DeleteFunc(holders[key], func(node int) bool { return node == keeper })
		if len(wanted) > 0 {
			// Some readers may have had no slot, and the rest may not be worth the writes' delay.
			ratesOf(key, rates)
			if o.copySaving(rates, allWrites(rates), wanted) <= 0 {
				wanted = nil
			}
		}
		o.setHolders(key, wanted)
	}
}

// bestClaims returns, by node, the claims that fill its slots.
func (o *oracle) bestClaims(ratesOf func(key int, rates []rate)) [][]claim {
	claims, least := make([][]claim, o.nodes), make([]float64, o.nodes)
	trim := func(node int) {
		if list := claims[node]; len(list) > o.slots {
			slices.SortFunc(list, func(a, b claim) int { return cmp.Or(cmp.Compare(b.saving, a.saving), a.key-b.key) })
			claims[node], least[node] = list[:o.slots], list[o.slots].saving
		}
	}
	add := func(node int, c claim) {
		if c.saving > least[node] {
			if claims[node] = append(claims[node], c); len(claims[node]) > 2*o.slots {
				trim(node)
			}
		}
	}
	rates, readers := make([]rate, o.nodes), make([]int, 0, o.nodes)
	for key, home := range o.homes {
		ratesOf(key, rates)
		keeper, saving := o.bestKeeper(key, rates)
		if keeper != home {
			add(keeper, claim{key: key, saving: saving, keep: true})
		}
		writes := allWrites(rates)
		readers = readers[:0]
		for node, r := range rates {
			if node != keeper && r.reads > o.upkeep(r, writes) {
				readers = append(readers, node)
			}
		}
		// The readers share what their copies save together, by their reads.
		var reads float64
		for _, node := range readers {
			reads += rates[node].reads
		}
		saving = o.copySaving(rates, writes, readers)
		for _, node := range readers {
			add(node, claim{key: key, saving: saving * rates[node].reads / reads})
		}
	}
	for node := range claims {
		trim(node)
	}
	return claims
}

// bestKeeper returns the node at which a cell costs least, and what it saves there against its home.
func (o *oracle) bestKeeper(key int, rates []rate) (keeper int, saving float64) {
	writes := allWrites(rates)
	// Beside its writes, a keeper saves its reads, or what a copy in their place would cost.
	worth := func(node int) float64 {
		r := rates[node]
		w := r.writes + min(r.reads, writes-r.writes+o.upkeep(r, writes))
		if o.charged {
			w -= o.chargeToMove(key, node)
		}
		return w
	}
	home := o.homes[key]
	keeper, best := home, worth(home)
	for node := range rates {
		if w := worth(node); w > best {
			keeper, best = node, w
		}
	}
	// The slot also does the job of a copy's.
	return keeper, best - worth(home) + max(0, rates[keeper].reads-(writes-rates[keeper].writes))
}

// upkeep is the charge for one node's copy over a phase, its placing included.
func (o *oracle) upkeep(r rate, writes float64) float64 {
	if !o.charged {
		return 0
	}
	return upkeepCharge * (1 + writes - r.writes)
}

// copySaving is what copies at the given nodes save, less what they cost the writes.
func (o *oracle) copySaving(rates []rate, writes float64, holders []int) float64 {
	saving := -writes
	for _, node := range holders {
		saving += rates[node].reads - o.upkeep(rates[node], writes)
	}
	if len(holders) == 1 {
		saving += rates[holders[0]].writes // A writer does not wait for its own copy.
	}
	return saving
}

func (o *oracle) setHolders(key int, wanted []int) {
	for _, node := range slices.Clone(o.holders[key]) {
		if !slices.Contains(wanted, node) {
			o.returnCopy(node, key)
		}
	}
	for _, node := range wanted {
		if !o.holds(node, key) {
			o.addCopy(node, key)
			o.charges += upkeepCharge // No read carries this copy.
		}
	}
}

func allWrites(rates []rate) (writes float64) {
	for _, r := range rates {
		writes += r.writes
	}
	return writes
}
