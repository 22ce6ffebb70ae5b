package kv_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/pogokv/pogokv/kv"
)

func ExampleQuorum() {
	db, remove := exampleDB("leader", "n2")
	defer remove()

	cell, err := db.Get(context.Background(), "leader", kv.Quorum())
	fmt.Println(string(cell.Value), err)
	// Output: n2 <nil>
}

// Of two writers who have read the same version, the first wins.
func ExampleIfVersion() {
	ctx := context.Background()
	db, remove := exampleDB("title", "Notes")
	defer remove()

	cell, err := db.Get(ctx, "title")
	if err != nil {
		log.Fatal(err)
	}
	for _, title := range []string{"Notes by Ada", "Notes by Alan"} {
		_, err := db.Put(ctx, "title", []byte(title), kv.IfVersion(cell.Version))
		fmt.Printf("%s lost: %v\n", title, errors.Is(err, kv.ErrConditionFailed))
	}
	// Output:
	// Notes by Ada lost: false
	// Notes by Alan lost: true
}

// A lock that frees itself if its holder dies.
func ExampleIfAbsent() {
	db, remove := exampleDB()
	defer remove()

	for _, worker := range []string{"a", "b"} {
		_, err := db.Put(context.Background(), "lock/report", []byte(worker), kv.IfAbsent(), kv.TTL(time.Hour))
		fmt.Println(worker, "holds it:", err == nil)
	}
	// Output:
	// a holds it: true
	// b holds it: false
}

// A code that can be used once.
func ExampleIfExists() {
	db, remove := exampleDB("invite/k3f9", "")
	defer remove()

	for range 2 {
		err := db.Delete(context.Background(), "invite/k3f9", kv.IfExists())
		fmt.Println("redeemed:", err == nil)
	}
	// Output:
	// redeemed: true
	// redeemed: false
}

func ExampleTTL() {
	ctx := context.Background()
	db, remove := exampleDB()
	defer remove()

	if _, err := db.Put(ctx, "session/42", []byte("Ada"), kv.TTL(2*time.Hour)); err != nil {
		log.Fatal(err)
	}
	cell, err := db.Get(ctx, "session/42")
	fmt.Println(time.Until(cell.Expires).Round(time.Hour), err)
	// Output: 2h0m0s <nil>
}

func ExampleExpiresAt() {
	ctx := context.Background()
	db, remove := exampleDB()
	defer remove()

	newYear := time.Date(2200, time.January, 1, 0, 0, 0, 0, time.UTC)
	if _, err := db.Put(ctx, "offer", []byte("10% off"), kv.ExpiresAt(newYear)); err != nil {
		log.Fatal(err)
	}
	cell, err := db.Get(ctx, "offer")
	fmt.Println(cell.Expires.UTC(), err)
	// Output: 2200-01-01 00:00:00 +0000 UTC <nil>
}

func ExampleKeepTTL() {
	ctx := context.Background()
	db, remove := exampleDB()
	defer remove()

	for _, opts := range [][]kv.WriteOption{{kv.TTL(time.Hour)}, {kv.KeepTTL()}, nil} {
		if _, err := db.Put(ctx, "session/42", []byte("Ada"), opts...); err != nil {
			log.Fatal(err)
		}
		cell, err := db.Get(ctx, "session/42")
		fmt.Println("expires:", !cell.Expires.IsZero(), err)
	}
	// Output:
	// expires: true <nil>
	// expires: true <nil>
	// expires: false <nil>
}

func ExamplePutOp() {
	ctx := context.Background()
	db, remove := exampleDB()
	defer remove()

	var ops []kv.Op
	for i := range 1000 {
		ops = append(ops, kv.PutOp(fmt.Sprintf("seat/%04d", i), []byte("free")))
	}
	if _, err := db.Batch(ctx, ops); err != nil {
		log.Fatal(err)
	}
	fmt.Println(db.Count(ctx, kv.Prefix("seat/")))
	// Output: 1000 <nil>
}

func ExampleDeleteOp() {
	db, remove := exampleDB("user/7", "Ada")
	defer remove()

	results, err := db.Batch(context.Background(), []kv.Op{kv.DeleteOp("user/7"), kv.DeleteOp("user/8")})
	fmt.Println(results[0].Deleted, results[1].Deleted, err)
	// Output: true false <nil>
}

func ExampleAddOp() {
	db, remove := exampleDB("hits/all", "41")
	defer remove()

	results, err := db.Batch(context.Background(), []kv.Op{kv.AddOp("hits/all", 1), kv.AddOp("hits/today", 1)})
	fmt.Println(results[0].Sum, results[1].Sum, err)
	// Output: 42 1 <nil>
}

func ExamplePrefix() {
	fmt.Printf("%+v\n", kv.Prefix("user/"))
	// Output: {Start:user/ End:user0}
}

// Paging. Each page is a snapshot of its own.
func ExampleLimit() {
	db, remove := exampleDB("a", "1", "b", "2", "c", "3")
	defer remove()

	for rest := (kv.Range{}); ; {
		var page []string
		for cell, err := range db.Scan(context.Background(), rest, kv.Limit(2)) {
			if err != nil {
				log.Fatal(err)
			}
			page = append(page, cell.Key)
			rest = rest.After(cell.Key)
		}
		if len(page) == 0 {
			break
		}
		fmt.Println(page)
	}
	// Output:
	// [a b]
	// [c]
}

// Newest first, a page at a time.
func ExampleReverse() {
	db, remove := exampleDB("post/1", "first", "post/2", "second", "post/3", "third")
	defer remove()

	last := ""
	for range 2 {
		var page []string
		for cell, err := range db.Scan(context.Background(), kv.Prefix("post/").Before(last), kv.Reverse(), kv.Limit(2)) {
			if err != nil {
				log.Fatal(err)
			}
			page, last = append(page, string(cell.Value)), cell.Key
		}
		fmt.Println(page)
	}
	// Output:
	// [third second]
	// [first]
}

func ExampleNoSnapshot() {
	db, remove := exampleDB("session/1", "Ada", "session/2", "Grace")
	defer remove()

	for cell, err := range db.Scan(context.Background(), kv.Prefix("session/"), kv.NoSnapshot()) {
		fmt.Println(cell.Key, err)
	}
	// Output:
	// session/1 <nil>
	// session/2 <nil>
}

// A long scan with a deadline for each page.
func ExamplePager() {
	db, remove := exampleDB("a", "1", "b", "2")
	defer remove()

	pager := kv.NewPager(kv.Range{})
	defer pager.Close(context.Background(), db)
	for !pager.Done() {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		page, err := pager.Next(ctx, db)
		if cancel(); err != nil {
			fmt.Println(err)
			return
		}
		fmt.Println(len(page), "cells")
	}
	// Output: 2 cells
}

func ExampleKeysOnly() {
	db, remove := exampleDB("photo/1", "many bytes", "photo/2", "many more")
	defer remove()

	for cell, err := range db.Scan(context.Background(), kv.Prefix("photo/"), kv.KeysOnly()) {
		fmt.Println(cell.Key, len(cell.Value), err)
	}
	// Output:
	// photo/1 0 <nil>
	// photo/2 0 <nil>
}
