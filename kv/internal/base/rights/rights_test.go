package rights

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
)

func TestClipKeepsExactlyTheKeysThatAreSeen(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(least int, letters ...string) (s string) {
		for range least + random.IntN(3) {
			s += letters[random.IntN(len(letters))]
		}
		return s
	}
	key := func() string { return word(0, "a", "b", "c", "\x7f", "\x80", "ÿ", "\xff") }
	for range 2000 {
		r := Rights{Level: Read}
		for range 1 + random.IntN(4) {
			r.Prefixes = append(r.Prefixes, word(1, "a", "b", "\x7f", "ÿ"))
		}
		slices.Sort(r.Prefixes)
		keys := cell.Range{Start: key(), End: key()}
		parts, whole := r.Clip(keys), r.NeedRange(Read, keys) == nil
		for i, part := range parts {
			if r.NeedRange(Read, part) != nil || i > 0 && parts[i-1].End >= part.Start {
				t.Fatalf("%q clips %q to %q", r.Prefixes, keys, parts)
			}
		}
		for range 30 {
			k := key()
			kept := slices.ContainsFunc(parts, func(part cell.Range) bool { return part.Contains(k) })
			if kept != (keys.Contains(k) && r.Sees(k)) || whole && kept != keys.Contains(k) {
				t.Fatalf("%q clips %q to %q, which is wrong for %q", r.Prefixes, keys, parts, k)
			}
		}
	}
}
