package kv_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	"github.com/pogokv/pogokv/kv"
)

// exampleDir makes an empty directory, and a function that removes it.
func exampleDir() (string, func()) {
	dir, err := os.MkdirTemp("", "pogokv-example")
	if err != nil {
		log.Fatal(err)
	}
	return dir, func() { os.RemoveAll(dir) }
}

// exampleDB opens a temporary database that holds the given keys and values.
func exampleDB(pairs ...string) (*kv.DB, func()) {
	dir, remove := exampleDir()
	db, err := kv.Open(context.Background(), kv.Config{Dir: dir, Name: "solo"})
	for i := 0; err == nil && i < len(pairs); i += 2 {
		_, err = db.Put(context.Background(), pairs[i], []byte(pairs[i+1]))
	}
	if err != nil {
		log.Fatal(err)
	}
	return db, func() { db.Close(); remove() }
}

func ExampleOpen() {
	ctx := context.Background()
	dir, remove := exampleDir()
	defer remove()

	db, err := kv.Open(ctx, kv.Config{Dir: dir})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	if _, err := db.Put(ctx, "user/7", []byte("Ada")); err != nil {
		log.Fatal(err)
	}
	cell, err := db.Get(ctx, "user/7")
	fmt.Println(string(cell.Value), err)
	// Output: Ada <nil>
}

func ExampleDB_Close() {
	db, remove := exampleDB()
	defer remove()

	fmt.Println(db.Close())
	_, err := db.Get(context.Background(), "user/7")
	fmt.Println(errors.Is(err, kv.ErrClosed))
	// Output:
	// <nil>
	// true
}

// A node also stops by itself, as when its disk fails. A program that embeds one
// waits on Done beside its other reasons to end.
func ExampleDB_Done() {
	db, remove := exampleDB()
	defer remove()

	go db.Close()
	<-db.Done()
	fmt.Println("stopped")
	// Output: stopped
}

func ExampleDB_Err() {
	db, remove := exampleDB()
	defer remove()

	fmt.Println(db.Err())
	db.Close()
	fmt.Println(errors.Is(db.Err(), kv.ErrClosed))
	// Output:
	// <nil>
	// true
}

func ExampleDB_Get() {
	db, remove := exampleDB("user/7", "Ada")
	defer remove()

	for _, key := range []string{"user/7", "user/8"} {
		switch cell, err := db.Get(context.Background(), key); {
		case errors.Is(err, kv.ErrNotFound):
			fmt.Println(key, "is absent")
		case err != nil:
			log.Fatal(err)
		default:
			fmt.Println(key, "is", string(cell.Value))
		}
	}
	// Output:
	// user/7 is Ada
	// user/8 is absent
}

func ExampleDB_GetMany() {
	db, remove := exampleDB("user/7", "Ada", "user/9", "Grace")
	defer remove()

	cells, err := db.GetMany(context.Background(), []string{"user/7", "user/8", "user/9"})
	if err != nil {
		log.Fatal(err)
	}
	for _, cell := range cells {
		fmt.Printf("%s %q, exists: %v\n", cell.Key, cell.Value, cell.Version != 0)
	}
	// Output:
	// user/7 "Ada", exists: true
	// user/8 "", exists: false
	// user/9 "Grace", exists: true
}

func ExampleDB_Put() {
	ctx := context.Background()
	db, remove := exampleDB()
	defer remove()

	first, err := db.Put(ctx, "user/7", []byte("Ada"))
	if err != nil {
		log.Fatal(err)
	}
	second, err := db.Put(ctx, "user/7", []byte("Ada Lovelace"))
	fmt.Println(second > first, err)
	// Output: true <nil>
}

func ExampleDB_Delete() {
	ctx := context.Background()
	db, remove := exampleDB("user/7", "Ada")
	defer remove()

	fmt.Println(db.Delete(ctx, "user/7"))
	fmt.Println(db.Delete(ctx, "user/7")) // A missing key is no error.
	// Output:
	// <nil>
	// <nil>
}

func ExampleDB_Add() {
	ctx := context.Background()
	db, remove := exampleDB()
	defer remove()

	fmt.Println(db.Add(ctx, "stock/tea", 12))
	fmt.Println(db.Add(ctx, "stock/tea", -5))
	// Output:
	// 12 <nil>
	// 7 <nil>
}

// A batch is not atomic: each op has its own result.
func ExampleDB_Batch() {
	db, remove := exampleDB("user/7", "Ada")
	defer remove()

	results, err := db.Batch(context.Background(), []kv.Op{
		kv.PutOp("user/7", []byte("Alan"), kv.IfAbsent()),
		kv.PutOp("user/8", []byte("Alan"), kv.IfAbsent()),
	})
	fmt.Println("first refused:", errors.Is(results[0].Err, kv.ErrConditionFailed))
	fmt.Println("second stored:", results[1].Err == nil)
	fmt.Println("all stored:", err == nil)
	// Output:
	// first refused: true
	// second stored: true
	// all stored: false
}

func ExampleDB_Scan() {
	db, remove := exampleDB("day/03", "rain", "day/01", "sun", "day/02", "fog")
	defer remove()

	for cell, err := range db.Scan(context.Background(), kv.Range{Start: "day/01", End: "day/03"}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(cell.Key, string(cell.Value))
	}
	// Output:
	// day/01 sun
	// day/02 fog
}

func ExampleDB_Count() {
	db, remove := exampleDB("user/7", "Ada", "user/9", "Grace", "team/1", "Compilers")
	defer remove()

	fmt.Println(db.Count(context.Background(), kv.Prefix("user/")))
	// Output: 2 <nil>
}

// The function is run again if another write gets in between, so it should
// change nothing but the transaction.
func ExampleDB_Update() {
	ctx := context.Background()
	db, remove := exampleDB("account/ada", "100", "account/alan", "5")
	defer remove()

	adjust := func(tx *kv.Tx, key string, by int) error {
		cell, err := tx.Get(key)
		if err != nil {
			return err
		}
		balance, err := strconv.Atoi(string(cell.Value))
		if err != nil {
			return err
		}
		if balance+by < 0 {
			return fmt.Errorf("%s has only %d", key, balance)
		}
		return tx.Put(key, []byte(strconv.Itoa(balance+by)))
	}
	for range 2 {
		fmt.Println(db.Update(ctx, func(tx *kv.Tx) error {
			if err := adjust(tx, "account/alan", 60); err != nil {
				return err
			}
			return adjust(tx, "account/ada", -60)
		}))
	}
	cell, err := db.Get(ctx, "account/alan")
	fmt.Println(string(cell.Value), err)
	// Output:
	// <nil>
	// account/ada has only 40
	// 65 <nil>
}

// Use what a View has read only once it has returned nil.
func ExampleDB_View() {
	db, remove := exampleDB("owner/car", "user/7", "user/7", "Ada")
	defer remove()

	var owner kv.Cell
	err := db.View(context.Background(), func(tx *kv.Tx) error {
		ref, err := tx.Get("owner/car")
		if err != nil {
			return err
		}
		owner, err = tx.Get(string(ref.Value))
		return err
	})
	fmt.Println(string(owner.Value), err)
	// Output: Ada <nil>
}

// A transaction reads its own writes.
func ExampleTx_Get() {
	db, remove := exampleDB("colour", "red")
	defer remove()

	var seen kv.Cell
	err := db.Update(context.Background(), func(tx *kv.Tx) (err error) {
		if err = tx.Put("colour", []byte("blue")); err == nil {
			seen, err = tx.Get("colour")
		}
		return err
	})
	fmt.Println(string(seen.Value), seen.Version == kv.Uncommitted, err)
	// Output: blue true <nil>
}

func ExampleTx_GetMany() {
	db, remove := exampleDB("account/ada", "40", "account/alan", "65")
	defer remove()

	var cells []kv.Cell
	err := db.View(context.Background(), func(tx *kv.Tx) (err error) {
		cells, err = tx.GetMany([]string{"account/ada", "account/alan"})
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(cells[0].Value), string(cells[1].Value))
	// Output: 40 65
}

// If a condition fails, none of the writes is applied.
func ExampleTx_Put() {
	ctx := context.Background()
	db, remove := exampleDB("login/ada", "user/7")
	defer remove()

	err := db.Update(ctx, func(tx *kv.Tx) error {
		if err := tx.Put("user/8", []byte("Ada Yonath")); err != nil {
			return err
		}
		return tx.Put("login/ada", []byte("user/8"), kv.IfAbsent())
	})
	fmt.Println(errors.Is(err, kv.ErrConditionFailed))
	fmt.Println(db.Count(ctx, kv.Prefix("user/")))
	// Output:
	// true
	// 0 <nil>
}

// A rename that nobody can see half done.
func ExampleTx_Delete() {
	ctx := context.Background()
	db, remove := exampleDB("draft/notes", "On the engine")
	defer remove()

	fmt.Println(db.Update(ctx, func(tx *kv.Tx) error {
		draft, err := tx.Get("draft/notes")
		if err != nil {
			return err
		}
		if err := tx.Delete(draft.Key); err != nil {
			return err
		}
		return tx.Put("post/notes", draft.Value)
	}))
	for cell, err := range db.Scan(ctx, kv.Range{}) {
		fmt.Println(cell.Key, err)
	}
	// Output:
	// <nil>
	// post/notes <nil>
}

// A watch keeps a map in step with a range of keys.
func ExampleDB_Watch() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	db, remove := exampleDB("flag/beta", "on")
	defer remove()

	flags := map[string]string{}
	for event, err := range db.Watch(ctx, kv.Prefix("flag/")) {
		if err != nil {
			log.Fatal(err)
		}
		switch event.Kind {
		case kv.EventPut:
			flags[event.Cell.Key] = string(event.Cell.Value)
		case kv.EventDelete:
			delete(flags, event.Cell.Key)
		case kv.EventReset:
			clear(flags)
		case kv.EventSynced:
			// The map is whole. This write could come from any node.
			if _, err := db.Put(ctx, "flag/dark", []byte("on")); err != nil {
				log.Fatal(err)
			}
		}
		if len(flags) == 2 {
			break
		}
	}
	fmt.Println(flags)
	// Output: map[flag/beta:on flag/dark:on]
}
