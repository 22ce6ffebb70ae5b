package ident

import (
	"math/rand/v2"
	"testing"
)

func TestFoundingSharesAgreeWithHome(t *testing.T) {
	for _, founded := range []int{1, 2, 3, 7, 16, 100, 1023, MaxNests} {
		var next uint64
		for nest := range Nest(founded) {
			i := FoundingShare(nest, founded)[0]
			if i.Start != next || FoundingHome(uint32(i.Start), founded) != nest || FoundingHome(uint32(i.End-1), founded) != nest {
				t.Fatalf("nest %d of %d has %v", nest, founded, i)
			}
			next = i.End
		}
		if later := FoundingShare(Nest(founded), founded); next != Hashes || later != nil {
			t.Errorf("%d shares end at %x, and a later nest has %v", founded, next, later)
		}
	}
}

func TestAShareIsASetOfHashes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var share Share
	var model uint64 // A bit for each hash.
	for range 2000 {
		i := Interval{random.Uint64N(40), random.Uint64N(40)}
		bits := (uint64(1)<<i.Size() - 1) << i.Start
		if share.Overlaps(i) != (model&bits != 0) || share.Covers(i) != (bits != 0 && model&bits == bits) {
			t.Fatalf("%v is wrong about %v", share, i)
		}
		if random.IntN(2) == 0 {
			share, model = share.With(i), model|bits
		} else {
			share, model = share.Without(i), model&^bits
		}
		var size uint64
		for hash := range uint32(40) {
			if size += model >> hash & 1; share.Contains(hash) != (model>>hash&1 == 1) {
				t.Fatalf("%v is wrong about hash %d", share, hash)
			}
		}
		if share.Size() != size {
			t.Fatalf("%v has size %d, want %d", share, share.Size(), size)
		}
	}
}

func TestHomesFollowAHandover(t *testing.T) {
	before := FoundingHomes(3)
	hash := uint64(Hash("a"))
	after := before.After(Handover{Hashes: Interval{hash, hash + 1}, From: Home("a", 3), To: 5})
	for _, key := range []string{"b", "c", "user:1", "user:2"} {
		if got := after.Index().Home(key); got != Home(key, 3) {
			t.Errorf("%q is at home in nest %d", key, got)
		}
	}
	if before.Index().Home("a") != Home("a", 3) || after.Index().Home("a") != 5 || !after.Complete() {
		t.Errorf("%v became %v", before, after)
	}
	if gap, twice := after[:5], append(after, after[5]); gap.Complete() || twice.Complete() {
		t.Error("homes with a gap or an overlap count as complete")
	}
}
