package screen

import (
	"encoding/json"
	"io"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func FuzzNothingHiddenGetsThrough(f *testing.F) {
	for _, s := range []string{"plain", "日本語 é", "\x1b[2J", "a\tb\n", "\x7f\u009b\u202e\U000e0001", "\xff", `"q"`} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		doc, _ := json.Marshal(s)
		quoted, cleaned := Quote(s), CleanJSON(doc)
		for _, out := range []string{quoted, strings.ReplaceAll(Clean(s), "\n", ""), string(cleaned)} {
			if strings.ContainsFunc(out, func(r rune) bool { return !strconv.IsGraphic(r) }) {
				t.Fatalf("%q is shown as %q", s, out)
			}
		}
		if strings.HasPrefix(quoted, `"`) {
			quoted, _ = strconv.Unquote(quoted)
		}
		var back string
		if err := json.Unmarshal(cleaned, &back); err != nil || quoted != s || back != string([]rune(s)) {
			t.Fatalf("%q comes back as %q and %q, %v", s, quoted, back, err)
		}
	})
}

func TestSizesAreReadable(t *testing.T) {
	for n, want := range map[uint64]string{0: "0 B", 1023: "1023 B", 1536: "1.5 KiB", 3 << 30: "3.0 GiB", 1<<64 - 1: "16.0 EiB"} {
		if got := Bytes(n); got != want {
			t.Errorf("%d is %q, want %q", n, got, want)
		}
	}
}

func TestProgressShowsOnlyForLongWorkAndIsErased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		show := func(d time.Duration) string {
			var b strings.Builder
			p := StartProgress(io.Writer(&b), "")
			p.Set("at \x1b")
			time.Sleep(d)
			p.Stop()
			p.Stop()
			return b.String()
		}
		if got := show(redraw / 2); got != "" {
			t.Errorf("short work showed %q", got)
		}
		if got, want := show(redraw*3/2), "\rat \\x1b (0s)\r            \r"; got != want {
			t.Errorf("long work showed %q, want %q", got, want)
		}
	})
}
