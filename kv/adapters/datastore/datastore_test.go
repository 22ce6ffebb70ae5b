package datastore_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"testing"

	ds "github.com/ipfs/go-datastore"
	"github.com/ipfs/go-datastore/query"
	dstest "github.com/ipfs/go-datastore/test"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/adapters/datastore"
	"github.com/pogokv/pogokv/kv/kvtest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func want(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func cluster(t *testing.T, nodes int) *kvtest.Cluster {
	return kvtest.New(t, kvtest.Options{Nodes: nodes, Config: func(_ int, c *kv.Config) { c.Nests = 3 }})
}

func listing(t *testing.T, r ds.Read, prefix string) (text string) {
	t.Helper()
	for _, e := range must(must(r.Query(t.Context(), query.Query{Prefix: prefix})).Rest()) {
		text += fmt.Sprintf("%s=%s ", e.Key, e.Value)
	}
	return text
}

func TestTheSuiteOfGoDatastore(t *testing.T) {
	// The suite makes tens of thousands of writes in turn, and each waits for a sync.
	dstest.ElemCount = 20
	if _, err := os.Stat("/dev/shm"); err == nil {
		t.Setenv("TMPDIR", "/dev/shm")
	}
	db := cluster(t, 1).DB(0)
	neighbours := []string{"/a", "ipfs", "ipfs2/a"}
	for _, key := range neighbours {
		must(db.Put(t.Context(), key, nil))
	}
	dstest.SubtestAll(t, datastore.New(db, "ipfs"))
	if left := must(db.Count(t.Context(), kv.Range{})); left != len(neighbours) {
		t.Errorf("%d keys are left, want the %d outside the prefix", left, len(neighbours))
	}
}

func TestAQueryReportsAFailedScan(t *testing.T) {
	c := cluster(t, 1)
	store := datastore.New(c.DB(0), "")
	want(t, c.Stop(0), nil)
	for _, orders := range [][]query.Order{nil, {query.OrderByValue{}}} {
		_, err := must(store.Query(t.Context(), query.Query{Orders: orders, Offset: 1})).Rest()
		want(t, err, kv.ErrClosed)
	}
}

func TestATransactionAloneSeesItsWritesUntilItCommits(t *testing.T) {
	store, ctx := datastore.New(cluster(t, 1).DB(0), "p"), t.Context()
	a, b, c := ds.NewKey("d/a"), ds.NewKey("d/b"), ds.NewKey("d/c")
	want(t, errors.Join(store.Put(ctx, b, []byte("1")), store.Put(ctx, c, []byte("1"))), nil)
	for _, commit := range []bool{false, true} {
		txn := must(store.NewTransaction(ctx, false))
		want(t, errors.Join(txn.Put(ctx, a, []byte("22")), txn.Delete(ctx, b), txn.Put(ctx, ds.NewKey("dd"), nil)), nil)
		if inside, outside := listing(t, txn, "d"), listing(t, store, "d"); inside != "/d/a=22 /d/c=1 " || outside != "/d/b=1 /d/c=1 " {
			t.Errorf("it lists %q, and others %q", inside, outside)
		}
		if must(txn.Has(ctx, b)) || !must(txn.Has(ctx, c)) || must(txn.GetSize(ctx, a)) != 2 {
			t.Error("its gets differ from its listing")
		}
		if commit {
			want(t, txn.Commit(ctx), nil)
		}
		txn.Discard(ctx)
		want(t, txn.Commit(ctx), kv.ErrInvalid)
	}
	if all := listing(t, store, ""); all != "/d/a=22 /d/c=1 /dd= " {
		t.Errorf("the commit left %q", all)
	}
	want(t, must(store.NewTransaction(ctx, true)).Put(ctx, a, nil), kv.ErrInvalid)
}

func TestATransactionFailsOnceWhatItReadHasChanged(t *testing.T) {
	store, ctx := datastore.New(cluster(t, 1).DB(0), ""), t.Context()
	other := ds.NewKey("other")
	for _, changed := range []string{"present", "absent", "listed/new"} {
		want(t, store.Put(ctx, ds.NewKey("present"), nil), nil)
		txn := must(store.NewTransaction(ctx, false))
		must(txn.Has(ctx, ds.NewKey("present")))
		must(txn.Has(ctx, ds.NewKey("absent")))
		listing(t, txn, "listed")
		want(t, store.Put(ctx, ds.NewKey(changed), nil), nil)

		_, err := txn.Get(ctx, other)
		want(t, err, kv.ErrConflict)
		want(t, txn.Put(ctx, other, nil), nil)
		want(t, txn.Commit(ctx), kv.ErrConflict)
		if must(store.Has(ctx, other)) {
			t.Fatalf("it committed though %s had changed", changed)
		}
	}
}

func increment(ctx context.Context, store ds.TxnDatastore, key ds.Key) error {
	txn := must(store.NewTransaction(ctx, false))
	defer txn.Discard(ctx)
	value, err := txn.Get(ctx, key)
	if err != nil {
		return err
	}
	if err := txn.Put(ctx, key, fmt.Append(nil, must(strconv.Atoi(string(value)))+1)); err != nil {
		return err
	}
	return txn.Commit(ctx)
}

func TestTransactionsOnThreeNodesLoseNoIncrement(t *testing.T) {
	c, ctx, key := cluster(t, 3), t.Context(), ds.NewKey("n")
	store := datastore.New(c.DB(0), "")
	want(t, store.Put(ctx, key, []byte("0")), nil)
	var workers sync.WaitGroup
	for i := range 3 {
		workers.Go(func() {
			for done := 0; done < 20; {
				if err := increment(ctx, datastore.New(c.DB(i), ""), key); err == nil {
					done++
				} else if !errors.Is(err, kv.ErrConflict) {
					t.Error(err)
					return
				}
			}
		})
	}
	workers.Wait()
	if sum := string(must(store.Get(ctx, key))); sum != "60" {
		t.Errorf("60 increments make %s", sum)
	}
}
