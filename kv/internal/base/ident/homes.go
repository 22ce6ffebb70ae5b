package ident

import (
	"slices"
	"sort"
)

// A Handover makes To the home of some hashes, in place of From. Once asked for, it is never
// called off, and no other that overlaps it is asked for until it has ended.
type Handover struct {
	// Number is above zero, and above that of every handover that was asked for earlier. So
	// a node with old news cannot begin a handover again after its hashes have moved on.
	Number   uint64
	Hashes   Interval
	From, To Nest
}

// Homes is the share of each nest, by number. Together the shares hold each hash once.
//
// As a hint for routing, it may name a nest that was home earlier, which knows to whom it
// handed over. It must not name a nest before that has become home: change it only when a
// handover has ended.
type Homes []Share

// FoundingHomes returns the homes of a cluster that is founded with that many nests.
func FoundingHomes(founded int) Homes {
	homes := make(Homes, founded)
	for nest := range homes {
		homes[nest] = FoundingShare(Nest(nest), founded)
	}
	return homes
}

// Share returns the share of a nest, which is empty if the nest is not listed.
func (h Homes) Share(nest Nest) Share {
	if int(nest) >= len(h) {
		return nil
	}
	return h[nest]
}

// After returns the homes as they are once a handover has ended.
func (h Homes) After(done Handover) Homes {
	after := make(Homes, max(len(h), int(done.From)+1, int(done.To)+1))
	copy(after, h)
	after[done.From], after[done.To] = after[done.From].Without(done.Hashes), after[done.To].With(done.Hashes)
	return after
}

// Complete reports whether the shares hold each hash exactly once.
func (h Homes) Complete() bool {
	var next uint64
	for _, e := range h.Index() {
		if e.Start != next {
			return false
		}
		next = e.End
	}
	return next == Hashes
}

// A HomeIndex finds the home of a key quickly. It lists intervals in order.
type HomeIndex []HomeInterval

// A HomeInterval is one interval of a nest's share.
type HomeInterval struct {
	Interval
	Nest Nest
}

// Index returns an index of the homes.
func (h Homes) Index() (index HomeIndex) {
	for nest, share := range h {
		for _, i := range share {
			index = append(index, HomeInterval{i, Nest(nest)})
		}
	}
	slices.SortFunc(index, func(a, b HomeInterval) int { return compareStarts(a.Interval, b.Interval) })
	return index
}

// Home returns the home of key. The homes must be complete.
func (x HomeIndex) Home(key string) Nest {
	if len(x) == 1 {
		return x[0].Nest
	}
	return x.HomeOfHash(Hash(key))
}

// HomeOfHash is Home for a key's hash.
func (x HomeIndex) HomeOfHash(hash uint32) Nest {
	return x[sort.Search(len(x)-1, func(i int) bool { return uint64(hash) < x[i].End })].Nest
}
