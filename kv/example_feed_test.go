package kv_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/pogokv/pogokv/kv"
)

func ExampleDB_Changes() {
	ctx := context.Background()
	db, remove := exampleDB()
	defer remove()

	if err := db.CreateFeed(ctx, "orders", kv.Prefix("order/")); err != nil {
		log.Fatal(err)
	}
	err := db.Update(ctx, func(tx *kv.Tx) error {
		return errors.Join(tx.Put("order/1", []byte("tea")), tx.Put("order/2", []byte("milk")))
	})
	if err = errors.Join(err, db.Delete(ctx, "order/1")); err != nil {
		log.Fatal(err)
	}

	// A real consumer stores commit.Cursor, to begin there next time, and leaves UntilNow out.
	for commit, err := range db.Changes(ctx, "orders", "", kv.UntilNow()) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("commit")
		for _, e := range commit.Events {
			fmt.Printf("  %s %s %q\n", e.Kind, e.Cell.Key, e.Cell.Value)
		}
	}
	// Output:
	// commit
	//   put order/1 "tea"
	//   put order/2 "milk"
	// commit
	//   delete order/1 ""
}
