package kv_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/pogokv/pogokv/kv"
)

// Every instance of a service can run this. One at a time is the leader.
func ExampleDB_Lock() {
	ctx := context.Background()
	db, remove := exampleDB("invoices/sent", "0")
	defer remove()

	lock, err := db.Lock(ctx, "leader", kv.LockValue([]byte("10.0.0.7:8080")))
	if err != nil {
		log.Fatal(err)
	}
	defer func() {
		if err := lock.Unlock(ctx); err != nil {
			log.Print(err)
		}
	}()

	// Work stops when the lock is lost, and no write of it gets past a later leader.
	err = db.Update(lock.Context(), func(tx *kv.Tx) error {
		return errors.Join(tx.Holding(lock), tx.Add("invoices/sent", 1))
	})
	fmt.Println(err)

	leader, err := db.Get(ctx, "leader")
	fmt.Println(string(leader.Value), err)
	// Output:
	// <nil>
	// 10.0.0.7:8080 <nil>
}
