package audit

import (
	"strings"
	"testing"
)

func TestATallyNamesTheOneKeyThatDiffers(t *testing.T) {
	long := strings.Repeat("k", 4096)
	for _, c := range []struct {
		added, taken []string
		balanced     bool
		culprit      string
	}{
		{[]string{"a", long, "b"}, []string{"b", "a", long}, true, ""},
		{[]string{"a", long, "b\x00"}, []string{long, "a"}, false, `, at key "b\x00"`},
		{[]string{"a"}, []string{"a", long}, false, `, probably at a key that starts with "` + long[:tallyText] + `"`},
		{[]string{"a"}, []string{"b"}, false, ""},
		{[]string{"a", "b"}, []string{"c"}, false, ""},
	} {
		var added, taken tally
		for _, key := range c.added {
			added.add(key, +1)
		}
		for _, key := range c.taken {
			taken.add(key, -1)
		}
		if added.merge(taken); added.balanced() != c.balanced || added.culprit(0) != c.culprit {
			t.Errorf("%.9q less %.9q: %t, %q", c.added, c.taken, added.balanced(), added.culprit(0))
		}
	}
}
