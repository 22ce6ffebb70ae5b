package placement

import (
	"cmp"
	"slices"
)

const (
	// maxHandovers bounds the handovers under way. Besides, a nest takes part in one at a time.
	maxHandovers = 4
	// A handover reads all of its old home, however little it carries. So shares are left alone
	// while they are between these multiples of the mean. With a floor of 3, a member has at most
	// 4/3 of the mean number of replicas, and so less than 1.5 times the mean of the data.
	leastShare, mostShare = 0.75, 1.1
	// A nest that gives keeps this multiple of the mean, which falls as more members join.
	keptShare = 0.9
)

// An Interval is the hashes from Start up to, and not including, End.
type Interval struct{ Start, End uint64 }

func (i Interval) size() uint64 { return i.End - i.Start }

// A Home is an open nest with its share of the hashes, which may be empty.
type Home struct {
	Nest
	Share []Interval
}

// A Handover makes the nest To the home of some hashes, in place of From.
type Handover struct {
	From, To int
	Hashes   Interval
}

// NextHandover returns a handover that brings the shares nearer to even, if one can begin
// beside those under way. The shares are as they were before those began.
//
// With no more members than the floor every member stores everything, so nothing is handed over.
// A handover is never called off, so none begins unless all voters of both nests are up.
func NextHandover(floor int, members []Member, homes []Home, underWay []Handover) (Handover, bool) {
	p := newPlanner(floor, members, nil)
	if len(p.targets) <= floor || len(underWay) >= maxHandovers {
		return Handover{}, false
	}
	sizes, mean := shareSizes(homes, underWay, len(p.targets))
	var giver, taker *Home
	for i := range homes {
		h := &homes[i]
		busy := slices.ContainsFunc(underWay, func(u Handover) bool { return u.From == h.ID || u.To == h.ID })
		if busy || h.Keeper == 0 || !p.allUp(h.Nest) {
			continue
		}
		if giver == nil || sizes[h.ID] > sizes[giver.ID] {
			giver = h
		}
		hasRoom := !slices.ContainsFunc(h.Voters, func(v Node) bool { return p.members[v].LowOnSpace })
		if hasRoom && (taker == nil || sizes[h.ID] < sizes[taker.ID]) {
			taker = h
		}
	}
	if giver == nil || taker == nil {
		return Handover{}, false
	}
	amount := amountToHandOver(sizes[giver.ID], sizes[taker.ID], mean)
	if amount == 0 {
		return Handover{}, false
	}
	return Handover{From: giver.ID, To: taker.ID, Hashes: cutShare(giver.Share, amount)}, true
}

// HashesToHandOver returns about how many hashes will change their home before the shares are
// even, including those of the handovers under way.
func HashesToHandOver(floor int, members []Member, homes []Home, underWay []Handover) (sum uint64) {
	for _, u := range underWay {
		sum += u.Hashes.size()
	}
	willing := len(newPlanner(floor, members, nil).targets)
	if willing <= floor {
		return sum
	}
	byNest, mean := shareSizes(homes, underWay, willing)
	sizes := make([]uint64, max(len(homes), willing))
	for i, h := range homes {
		sizes[i] = byNest[h.ID]
	}
	for {
		slices.Sort(sizes)
		taker, giver := &sizes[0], &sizes[len(sizes)-1]
		amount := amountToHandOver(*giver, *taker, mean)
		if amount == 0 {
			return sum
		}
		*giver, *taker, sum = *giver-amount, *taker+amount, sum+amount
	}
}

// shareSizes returns the size that each nest's share will have after the handovers under way.
// The mean also counts the nests that are yet to be made, or their hashes would move twice.
func shareSizes(homes []Home, underWay []Handover, members int) (sizes map[int]uint64, mean float64) {
	sizes = make(map[int]uint64, len(homes))
	var total uint64
	for _, h := range homes {
		for _, i := range h.Share {
			sizes[h.ID] += i.size()
			total += i.size()
		}
	}
	for _, u := range underWay {
		sizes[u.From] -= u.Hashes.size()
		sizes[u.To] += u.Hashes.size()
	}
	return sizes, float64(total) / float64(max(len(homes), members))
}

// amountToHandOver returns how many hashes should go between shares of these sizes. The amount
// is less than their difference, so a series of such handovers ends.
func amountToHandOver(giver, taker uint64, mean float64) uint64 {
	gives, takes := float64(giver), float64(taker)
	if gives <= mean || takes >= mean || gives <= mostShare*mean && takes >= leastShare*mean {
		return 0
	}
	return uint64(min(gives-keptShare*mean, mean-takes))
}

// cutShare returns up to amount hashes of a share. It takes a whole interval if one is more than
// half of that, since each cut makes every member's table of homes longer.
func cutShare(share []Interval, amount uint64) Interval {
	bySize := slices.SortedStableFunc(slices.Values(share), func(a, b Interval) int { return cmp.Compare(a.size(), b.size()) })
	larger := slices.IndexFunc(bySize, func(i Interval) bool { return i.size() > amount })
	switch {
	case larger < 0:
		return bySize[len(bySize)-1]
	case larger > 0 && bySize[larger-1].size() > amount/2:
		return bySize[larger-1]
	}
	return Interval{bySize[larger].End - amount, bySize[larger].End}
}
