package cli_test

import (
	"strings"
	"testing"
)

func TestFeed(t *testing.T) {
	u := newUser(t)
	u.ok("put", "a/0", "old")
	u.ok("feed", "create", "f", "a/", "--retain", "1h")
	u.fails(2, "another range", "feed", "create", "f", "b/")
	u.prints(`{"name":"f","start":"a/","end":"a0","retain":"1h0m0s","retain_bytes":1073741824}`+"\n", "feed", "list", "--json")
	u.ok("put", "a/1", "one")
	first := decode[struct {
		Cursor  string
		Version uint64
		Events  []struct{ Kind, Key, Value string }
	}](u, "feed", "read", "f", "--json")
	if len(first.Events) != 1 || first.Events[0].Kind != "put" || first.Events[0].Value != "one" || first.Version == 0 {
		t.Fatalf("the commit is %+v", first)
	}
	u.prints("put\ta/1\tone\ncursor\t"+first.Cursor+"\n", "feed", "read", "f")
	u.prints("", "feed", "read", "f", "--after", first.Cursor)
	if state := u.ok("feed", "read", "f", "--state"); !strings.HasPrefix(state, "reset\ncursor\tstate\nput\ta/0\told\nput\ta/1\tone\ncursor\tstate\nsynced\n") {
		t.Fatalf("the state is %q", state)
	}

	follower := u.start("feed", "read", "f", "--after", first.Cursor, "--follow")
	u.ok("del", "a/1")
	follower.awaits("delete\ta/1\n")
	follower.stop()

	u.fails(2, "not a cursor", "feed", "read", "f", "--after", "17")
	u.ok("feed", "delete", "f")
	u.fails(1, "no feed named", "feed", "read", "f")
	u.ok("feed", "create", "f")
	u.fails(6, "--state", "feed", "read", "f", "--after", first.Cursor)
}
