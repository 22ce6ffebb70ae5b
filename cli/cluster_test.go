package cli_test

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/pogokv/pogokv/kv"
)

// A fleet is a cluster of `kv serve` processes, named a, b, c...
type fleet struct {
	user
	flags []string
	names []string
	nodes map[string]*process
	addrs map[string]string
}

func newFleet(t *testing.T, size int, flags ...string) *fleet {
	f := &fleet{user: newUser(t), flags: flags, nodes: map[string]*process{}, addrs: map[string]string{}}
	for range size {
		f.grow()
	}
	f.until("every member keeps a nest", func() bool {
		return !slices.ContainsFunc(f.status().Nodes, func(n kv.NodeStatus) bool { return n.Keeps == 0 })
	})
	return f
}

func (f *fleet) grow() string {
	name := string(rune('a' + len(f.addrs)))
	args := slices.Concat([]string{"serve", "--name", name, "--dir", name, "--listen", "127.0.0.1:0"}, f.flags)
	if len(f.names) > 0 {
		args = append(args, "--join", f.addrs[f.names[0]])
	}
	f.nodes[name] = f.start(args...).awaits("ready ")
	f.addrs[name], f.names = f.nodes[name].field("addr"), append(f.names, name)
	return name
}

func (f *fleet) kill(name string) {
	f.nodes[name].kill()
	f.names = slices.DeleteFunc(f.names, func(n string) bool { return n == name })
}

func (f *fleet) at(name string) user { return f.with("KV_ADDR=" + f.addrs[name]) }

func (f *fleet) status() kv.Status { return decode[kv.Status](f.at(f.names[0]), "status") }

func (f *fleet) where(key string) kv.Location {
	return decode[kv.Location](f.at(f.names[0]), "where", key)
}

func (f *fleet) until(what string, holds func() bool) {
	f.t.Helper()
	for end := time.Now().Add(deadline); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			f.t.Fatalf("it never holds that %s: %+v", what, f.status())
		}
	}
}

func (f *fleet) outsider(at kv.Location) string {
	return f.names[slices.IndexFunc(f.names, func(name string) bool { return !slices.Contains(at.Floor, name) })]
}

// fileHolds reports whether any value in a stopped node's bbolt file has text.
func (f *fleet) fileHolds(name, text string) (found bool) {
	db, err := bbolt.Open(filepath.Join(f.home, name, "cells.db"), 0, &bbolt.Options{ReadOnly: true})
	if err != nil {
		f.t.Fatal(err)
	}
	defer db.Close()
	_ = db.View(func(tx *bbolt.Tx) error {
		return tx.ForEach(func(_ []byte, b *bbolt.Bucket) error {
			return b.ForEach(func(_, value []byte) error {
				found = found || bytes.Contains(value, []byte(text))
				return nil
			})
		})
	})
	return found
}

func TestCellsFollowTheirReadersAndWriters(t *testing.T) {
	f := newFleet(t, 5)
	const value = "a value that stands out"
	f.at("a").ok("put", "k", value)
	reader := f.outsider(f.where("k"))
	f.until("the reader has a copy", func() bool {
		f.at(reader).prints(value, "get", "k")
		return slices.Contains(f.where("k").Copies, reader)
	})

	before := f.where("k")
	writer := f.outsider(before)
	f.until("the writer keeps the cell", func() bool {
		f.at(writer).ok("put", "k", value)
		return f.where("k").Keeper == writer
	})
	f.until("every replica has applied the move", func() bool {
		// The sum alone is also right while an old replica and a new one both lag.
		cells, astray, floor := 0, false, f.where("k").Floor
		for _, n := range f.status().Nodes {
			cells += n.Cells
			astray = astray || (n.Cells > 0) != slices.Contains(floor, n.Name)
		}
		return cells == 3 && !astray
	})
	after := f.where("k")
	for _, name := range f.names {
		f.nodes[name].stop()
	}
	for _, name := range f.names {
		if got, want := f.fileHolds(name, value), slices.Contains(after.Floor, name); got != want || len(after.Floor) != 3 {
			t.Errorf("the file of %s holds the cell: %v; it went from %v to %v", name, got, before.Floor, after.Floor)
		}
	}
}

func TestSlotsAreBoundedAndEmptyWhenDemandEnds(t *testing.T) {
	const maxCells = 20
	f := newFleet(t, 5, "--half-life", "500ms", "--max-cells", fmt.Sprint(maxCells))
	db, err := kv.Dial(t.Context(), kv.DialConfig{Addrs: []string{f.addrs["e"]}})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	var reads []string
	var writes []kv.Op
	for i := range 3 * maxCells {
		reads = append(reads, fmt.Sprint("read/", i))
		writes = append(writes, kv.PutOp(fmt.Sprint("written/", i), nil))
		if _, err := db.Put(t.Context(), reads[i], nil); err != nil {
			t.Fatal(err)
		}
	}
	var copied, kept bool
	f.until("cells are copied and kept, up to the limit", func() bool {
		if !kept {
			_, err = db.Batch(t.Context(), writes)
		} else {
			_, err = db.GetMany(t.Context(), reads)
		}
		// Starting a command for this would leave the demand time to fade.
		status, statusErr := db.Status(t.Context())
		if err != nil || statusErr != nil {
			t.Fatal(err, statusErr)
		}
		node := status.Nodes[slices.IndexFunc(status.Nodes, func(n kv.NodeStatus) bool { return n.Name == "e" })]
		if node.Slots > maxCells {
			t.Fatalf("the node is %+v", node)
		}
		kept = kept || node.Slots-node.Copies > maxCells/2
		copied = node.Copies > maxCells/2
		return kept && copied
	})
	f.until("copies are gone and cells are home", func() bool {
		return !slices.ContainsFunc(f.status().Nodes, func(n kv.NodeStatus) bool { return n.Slots > 0 })
	})
	for i := range writes {
		if at, err := db.Where(t.Context(), fmt.Sprint("written/", i)); err != nil || at.Nest != at.Home {
			t.Fatalf("%+v, %v", at, err)
		}
	}
}

func TestFloorReturnsAfterTwoLossesAndANewMemberGetsItsShare(t *testing.T) {
	const cells = 400
	f := newFleet(t, 5, "--replace-after", "2s")
	var lines strings.Builder
	for i := range cells {
		fmt.Fprintf(&lines, `{"key":"k%03d","value":"v%d"}`+"\n", i, i)
	}
	f.at("a").ok("import", f.write("cells.jsonl", lines.String()))
	all := f.at("a").ok("export")

	held := func(name string) (n int) {
		for _, node := range f.status().Nodes {
			if node.State == kv.NodeUp && (name == "" || node.Name == name) {
				n += node.Cells
			}
		}
		return n
	}
	for _, victim := range []string{"a", "d"} {
		f.kill(victim)
		f.at(f.names[0]).prints(all, "export")
		f.until("the floor is back", func() bool { return f.status().BelowFloor == 0 && held("") == 3*cells })
	}
	sixth := f.grow()
	f.until("the new member has its share", func() bool { return held(sixth) > 3*cells/4*3/4 && held("") == 3*cells })
	f.at(sixth).prints(all, "export")
}
