package kv_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/pogokv/pogokv/kv"
)

func ExampleTx_Scan() {
	db, remove := exampleDB("seat/ada", "")
	defer remove()

	// There are two seats, however many nodes try at once.
	for _, name := range []string{"alan", "grace"} {
		fmt.Println(name, db.Update(context.Background(), func(tx *kv.Tx) error {
			taken := 0
			for _, err := range tx.Scan(kv.Prefix("seat/"), kv.KeysOnly()) {
				if err != nil {
					return err
				}
				taken++
			}
			if taken >= 2 {
				return errors.New("no seat is free")
			}
			return tx.Put("seat/"+name, nil)
		}))
	}
	// Output:
	// alan <nil>
	// grace no seat is free
}

func ExampleDB_DeleteRange() {
	db, remove := exampleDB("session/1", "ada", "session/2", "alan", "user/ada", "Ada")
	defer remove()

	fmt.Println(db.DeleteRange(context.Background(), kv.Prefix("session/")))
	// Output: 2 <nil>
}

func ExampleDB_DeleteRanges() {
	db, remove := exampleDB("order/ada/1", "tea", "order/alan/1", "milk", "review/ada/1", "good")
	defer remove()

	fmt.Println(db.DeleteRanges(context.Background(), kv.Prefix("order/ada/"), kv.Prefix("review/ada/")))
	// Output: 2 <nil>
}
