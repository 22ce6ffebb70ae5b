package ident

import (
	"slices"
	"strconv"
	"testing"
)

func TestHomeNeverChanges(t *testing.T) {
	for key, want := range map[string][3]Nest{
		"a":                              {1, 8, 522},
		"b":                              {0, 4, 296},
		"user:1":                         {0, 2, 131},
		"user:2":                         {0, 2, 172},
		"\x00\xff":                       {1, 5, 365},
		"a rather longer key/with/parts": {0, 1, 101},
	} {
		if got := [3]Nest{Home(key, 3), Home(key, 16), Home(key, MaxNests)}; got != want {
			t.Errorf("%q is at home in %v, want %v", key, got, want)
		}
	}
}

func TestHomeSpreadsSimilarKeysEvenly(t *testing.T) {
	counts := make([]int, 16)
	for i := range 1000 * len(counts) {
		counts[Home("user:"+strconv.Itoa(i), len(counts))]++
	}
	if slices.Min(counts) < 850 || slices.Max(counts) > 1150 {
		t.Errorf("the nests got %v", counts)
	}
}

func TestMembersAndVisitorsCanBeToldApart(t *testing.T) {
	for range 100 {
		if m, v := NewMember(Random), NewVisitor(Random); m == 0 || m>>MemberBits != 0 || m.IsVisitor() || !v.IsVisitor() {
			t.Fatalf("drew member %v and visitor %v", m, v)
		}
	}
}
