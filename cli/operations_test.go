//go:build unix

package cli_test

import (
	"strings"
	"testing"
)

func TestTheOperatorsPageRunsAsWritten(t *testing.T) {
	u := newUser(t)
	out := u.follow(strings.Join(blocks(t, "../docs/operations.md", "sh"), ""))
	for _, want := range []string{"No problems.", "no quorum", "may have lost recent writes"} {
		if !strings.Contains(out, want) {
			t.Errorf("the session never printed %q:\n%s", want, out)
		}
	}
	for _, name := range []string{"cluster.secret", "shop.token", "monday.kvb", "a", "copy"} {
		u.wantPrivate(name)
	}
}
