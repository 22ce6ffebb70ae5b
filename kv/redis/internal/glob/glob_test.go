package glob

import (
	"strings"
	"testing"
)

var examples = []struct{ pattern, prefix, matches, misses string }{
	{"*", "", "a a/b \xff", ""},
	{"user:*", "user:", "user: user:7/x", "user users:7"},
	{"h?t", "h", "hat h?t", "ht heat"},
	{"*a*b", "", "ab xaxb abab", "ba abx"},
	{"[ab]x", "", "ax bx", "cx x"},
	{"[^a]", "", "b ^", "a bb"},
	{"[z-x]", "", "x y z", "w -"},
	{`[\]]`, "", "]", `\`},
	{"a[bc", "a", "ab ac", "a[bc a"},
	{"a[]", "a", "", "a a] a[]"},
	{`a\*b*`, "a*b", "a*b a*bc", "axb"},
	{`a\`, `a\`, `a\`, "a"},
	{strings.Repeat("a*", 200) + "b", "a", "", strings.Repeat("a", 4000)}, // Exponential, if done by recursion.
}

func TestPatternsMatchAsInRedis(t *testing.T) {
	for _, e := range examples {
		if got := Prefix(e.pattern); got != e.prefix {
			t.Errorf("Prefix(%q) = %q, want %q", e.pattern, got, e.prefix)
		}
		for want, keys := range map[bool]string{true: e.matches, false: e.misses} {
			for _, key := range strings.Fields(keys) {
				if Match(e.pattern, key) != want {
					t.Errorf("Match(%q, %q) is not %v", e.pattern, key, want)
				}
			}
		}
	}
}

// slowMatch tries every length for every star.
func slowMatch(pattern, s string) bool {
	if strings.HasPrefix(pattern, "*") {
		return slowMatch(pattern[1:], s) || s != "" && slowMatch(pattern, s[1:])
	}
	if s == "" {
		return pattern == ""
	}
	rest, ok := matchByte(pattern, s[0])
	return ok && slowMatch(rest, s[1:])
}

func FuzzMatch(f *testing.F) {
	for _, e := range examples {
		for _, key := range strings.Fields(e.matches + " " + e.misses) {
			f.Add(e.pattern, key)
		}
	}
	f.Fuzz(func(t *testing.T, pattern, s string) {
		got := Match(pattern, s)
		if got && !strings.HasPrefix(s, Prefix(pattern)) {
			t.Fatalf("the match lacks the prefix %q", Prefix(pattern))
		}
		if len(pattern)+len(s) < 22 && got != slowMatch(pattern, s) {
			t.Fatalf("got %v, unlike an exhaustive search", got)
		}
	})
}
