package store

import (
	"math/rand/v2"
	"testing"
)

// BenchmarkColdGet reads keys at random from a file that is larger than the
// processor's caches, with nothing in the write buffer.
func BenchmarkColdGet(b *testing.B) {
	const records = 1 << 19
	s := mustOpen(b, Options{})
	c := numbered(records, 100)
	table := install(b, s, 0, c)
	for name, suffix := range map[string]string{"present": "", "absent": "+"} {
		keys := make([]string, 1<<16)
		for i := range keys {
			keys[i] = key(rand.IntN(records)) + suffix
		}
		b.Run(name, func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				if _, ok, err := table.Get('c', keys[i%len(keys)]); err != nil || ok != (suffix == "") {
					b.Fatal(ok, err)
				}
			}
		})
	}
}
