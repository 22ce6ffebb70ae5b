package kv_test

import (
	"runtime"
	"strings"
	"testing"
	"unsafe"
	"weak"
)

func TestCachedKeyDoesNotKeepTheTextThatItWasCutFrom(t *testing.T) {
	t.Parallel()
	db := openDir(t, t.TempDir())
	put(t, db, "kkk", "v")
	text := func() weak.Pointer[byte] {
		text := strings.Repeat("k", 1<<20)
		_, err := db.Get(t.Context(), text[:3])
		must(t, err)
		return weak.Make(unsafe.StringData(text))
	}()
	if runtime.GC(); text.Value() != nil {
		t.Error("the text is still in memory")
	}
}
