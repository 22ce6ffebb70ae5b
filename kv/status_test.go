package kv_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
)

func TestStatusAndWhereAnswerThroughEveryKindOfDB(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), kvtest.New(t, kvtest.Options{Nodes: 3})
	visitor, err := c.Visit(ctx, 0)
	if err != nil {
		t.Fatal(err)
	}
	thin, err := kv.Dial(ctx, kv.DialConfig{Addrs: c.Addrs()})
	if err != nil {
		t.Fatal(err)
	}
	defer thin.Close()
	const key = "not text \xff"
	if _, err := thin.Put(ctx, key, []byte("v")); err != nil {
		t.Fatal(err)
	}
	for _, db := range []*kv.DB{c.DB(0), visitor, thin} {
		s, err := db.Status(ctx)
		text, _ := json.Marshal(s)
		if err != nil || len(s.Nodes) != 3 || s.Nodes[1].MaxSlots == 0 || s.BelowFloor != 0 || strings.Contains(string(text), "null") {
			t.Fatalf("status %s, %v", text, err)
		}
		l, err := db.Where(ctx, key)
		text, _ = json.Marshal(l)
		if err != nil || l.Key != key || len(l.Floor) != 3 || !slices.Contains(l.Floor, l.Keeper) || !strings.HasPrefix(string(text), `{"key_base64"`) {
			t.Fatalf("location %s, %v", text, err)
		}
		if _, err := db.Where(ctx, "absent"); !errors.Is(err, kv.ErrNotFound) {
			t.Fatalf("where an absent key is: %v", err)
		}
		if err := errors.Join(db.SetFloor(ctx, 3), db.Compact(ctx)); err != nil {
			t.Fatal(err)
		}
		if err := db.RemoveNode(ctx, "n2"); !errors.Is(err, kv.ErrInvalid) {
			t.Fatalf("going below the floor: %v", err)
		}
	}
}

func TestANodeHasItsNewNameOnceItIsOpen(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, name := range []string{"first", "second", "third"} {
		db, err := kv.Open(t.Context(), kv.Config{Dir: dir, Name: name})
		must(t, err)
		self := statusFrom(t, db).Self
		if must(t, db.Close()); self != name {
			t.Fatalf("%s calls itself %s", name, self)
		}
	}
}
