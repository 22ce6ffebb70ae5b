package kv_test

import (
	"testing"

	"github.com/pogokv/pogokv/kv"
)

func BenchmarkHotGet(b *testing.B) {
	db, err := kv.Open(b.Context(), kv.Config{Dir: b.TempDir()})
	if err != nil {
		b.Fatal(err)
	}
	defer db.Close()
	const key = "a key of twenty-four bytes"
	if _, err := db.Put(b.Context(), key, make([]byte, 256)); err != nil {
		b.Fatal(err)
	}
	b.ReportAllocs()
	for ctx := b.Context(); b.Loop(); {
		if _, err := db.Get(ctx, key); err != nil {
			b.Fatal(err)
		}
	}
}
