//go:build unix

package web

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
)

func showsWhatAKeyHolds(t *testing.T, b *browser) {
	p := servePort(t, openDB(t, ""), Options{})
	b.open(p.url)
	b.await(".node", "solo")
	expiry := time.Date(2100, 6, 15, 12, 0, 0, 0, time.UTC)
	version := must(p.db.Put(t.Context(), "k", []byte(markupKey), kv.ExpiresAt(expiry)))
	b.enter("key", "k")
	b.await("#answer dl", "value"+markupKey)
	b.await("#answer dl", fmt.Sprint("version", version, "expires2100-06-1"))

	must(p.db.Put(t.Context(), "k", []byte("\x00\xff")))
	b.await("#answer dl", "value, in hex00 ffsize2 bytes")
	b.await("#answer dl", "expiresnever")
	must(p.db.Put(t.Context(), "k", []byte(strings.Repeat("€", 1000)))) // The preview ends within a character.
	b.await("#answer dl", "value"+strings.Repeat("€", 85)+"…size3,000 bytes, of which 256 are shown")
	if err := p.db.Delete(t.Context(), "k"); err != nil {
		t.Fatal(err)
	}
	b.await("#answer", "No key is or begins with k")
	if reads := p.db.Stats().Reads; reads != 0 {
		t.Errorf("looking counted as %d reads", reads)
	}
}

func listsKeysInPages(t *testing.T, b *browser) {
	p := servePort(t, openDB(t, ""), Options{})
	long := "long/" + strings.Repeat("alike/", 12)
	ops := []kv.Op{kv.PutOp(`C:\x64\bin\a.dll`, nil), kv.PutOp("raw\xff/1", nil), kv.PutOp(long+"1", nil), kv.PutOp(long+"2", nil)}
	for i := range 45 {
		ops = append(ops, kv.PutOp(fmt.Sprint("user/", i+1), nil))
	}
	must(p.db.Batch(t.Context(), ops))
	b.resize(400, 800)
	b.open(p.url)
	b.await(".node", "solo")
	listed := func() []string {
		return strings.Fields(b.eval(`[...document.querySelectorAll("#matches button")].map((e) => e.textContent).join(" ")`))
	}

	b.enter("key", "user/")
	seen := map[string]bool{}
	for page := 1; page <= 3; page++ {
		b.await("#pages", fmt.Sprint("page ", page))
		for _, key := range listed() {
			seen[key] = true
		}
		b.pressEnterOn("#next")
	}
	if len(seen) != 45 {
		t.Errorf("the pages list %d keys of 45: %v", len(seen), seen)
	}
	b.want("document.activeElement.id", "next")
	b.pressEnterOn("#previous")
	b.await("#pages", "page 2")

	b.enter("key", "user/1")
	b.await("#answer", "Kept by solo")
	if keys := listed(); len(keys) != 11 {
		t.Errorf("under user/1 are %v", keys)
	}
	b.eval(`document.querySelectorAll("#matches button")[2].focus()`)
	must(p.db.Put(t.Context(), "user/1z", nil))
	b.await("#matches", "user/1z")
	b.want("document.activeElement.textContent", "user/11")
	b.pressEnterOn(":focus")
	b.await("#answer > .key", "user/11")
	b.want("document.activeElement.id", "answer")

	b.enter("key", `C:\x64\`)
	b.await("#matches", `C:\x64\bin\a.dll`)
	b.enter("key", `raw\xff`)
	b.await("#matches .escape", `\xff`)
	b.enter("key", "long/")
	b.await("#matches", long+"2")
	b.want(`[...document.querySelectorAll("button.key")].some((e) => e.scrollWidth > e.clientWidth || e.scrollHeight > e.clientHeight)`, "false")
}
