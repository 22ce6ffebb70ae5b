package kv_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/pogokv/pogokv/kv"
)

// Any number of buyers can take from one stock at once, with no conflict and no overselling.
func ExampleTx_Add() {
	ctx := context.Background()
	db, remove := exampleDB("stock/lamp", "1")
	defer remove()

	for _, buyer := range []string{"ada", "bob"} {
		err := db.Update(ctx, func(tx *kv.Tx) error {
			if err := tx.Add("stock/lamp", -1, kv.Min(0)); err != nil {
				return err
			}
			return tx.Put("order/"+buyer, []byte("lamp"))
		})
		fmt.Println(buyer, "sold out:", errors.Is(err, kv.ErrConditionFailed))
	}
	// Output:
	// ada sold out: false
	// bob sold out: true
}
