package registry

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

func sample() *Roster {
	return &Roster{Version: 5, Floor: 2, Retired: []ident.Node{9}, Members: []Member{
		{ID: 1, Name: "a", Addr: "a:1", Boot: 2}, {ID: 2, Name: "b", Addr: "b:1"}, {ID: 3, Name: "c", Addr: "c:1", Leaving: true},
	}}
}

var commands = []struct {
	name    string
	cmd     Command
	members string // The names afterwards; empty if nothing changes.
	refused bool
}{
	{"join", Command{Op: OpJoin, Member: Member{ID: 4, Name: "d"}}, "abcd", false},
	{"join under a taken name", Command{Op: OpJoin, Member: Member{ID: 4, Name: "a"}}, "", true},
	{"take over a name", Command{Op: OpJoin, Member: Member{ID: 4, Name: "a"}, Replaces: []ident.Node{1}}, "bca", false},
	{"take over an address", Command{Op: OpJoin, Member: Member{ID: 4, Name: "d", Addr: "b:1"}, Replaces: []ident.Node{1, 2}}, "acd", false},
	{"reuse an id", Command{Op: OpJoin, Member: Member{ID: 9, Name: "z"}}, "", true},
	{"join with an escape in the name", Command{Op: OpJoin, Member: Member{ID: 4, Name: "\x1b[2J"}}, "", true},
	{"rename", Command{Op: OpUpdate, Member: Member{ID: 1, Name: "z", Boot: 3}}, "zbc", false},
	{"rename to a taken name", Command{Op: OpUpdate, Member: Member{ID: 1, Name: "b", Boot: 3}}, "", true},
	{"update from an earlier start", Command{Op: OpUpdate, Member: Member{ID: 1, Name: "z", Boot: 1}}, "", false},
	{"leave below the floor", Command{Op: OpLeave, Member: Member{ID: 1}}, "", true},
	{"retire a leaving member", Command{Op: OpRetire, Member: Member{ID: 3}}, "ab", false},
	{"retire a staying member", Command{Op: OpRetire, Member: Member{ID: 1}}, "", false},
	{"floor", Command{Op: OpFloor, Floor: 5}, "abc", false},
	{"no floor", Command{Op: OpFloor}, "", true},
}

func TestCommands(t *testing.T) {
	for _, tc := range commands {
		before := sample()
		after, err := before.Apply(tc.cmd)
		names := ""
		if after != before {
			for _, m := range after.Members {
				names += m.Name
			}
		}
		if names != tc.members || errors.Is(err, fault.ErrInvalid) != tc.refused {
			t.Errorf("%s: members %q, error %v", tc.name, names, err)
		}
	}
}

func FuzzCommandKeepsTheRosterSound(f *testing.F) {
	for _, tc := range commands {
		data, _ := json.Marshal(tc.cmd)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var cmd Command
		if json.Unmarshal(data, &cmd) != nil {
			return
		}
		before := sample()
		after, _ := before.Apply(cmd)
		if again, _ := after.Apply(cmd); again != after || !reflect.DeepEqual(before, sample()) {
			t.Fatal("a command changed its input, or acted twice")
		}
		for _, m := range after.Members {
			if first, _ := after.Named(m.Name); first != m || after.IsRetired(m.ID) {
				t.Fatalf("%+v clashes", m)
			}
		}
		for _, m := range before.Members {
			if !after.Has(m.ID) && !after.IsRetired(m.ID) {
				t.Fatalf("the id of %+v could be used again", m)
			}
		}
	})
}
