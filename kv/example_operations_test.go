package kv_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
)

// exampleCluster starts n1, n2 and n3 in this process.
func exampleCluster(floor int) *kvtest.Cluster {
	cluster, err := kvtest.Start(context.Background(), kvtest.Options{
		Nodes:  3,
		Config: func(_ int, c *kv.Config) { c.Floor, c.Nests = floor, 3 },
	})
	if err != nil {
		log.Fatal(err)
	}
	return cluster
}

func ExampleDB_Stats() {
	db, remove := exampleDB("user/7", "Ada")
	defer remove()

	for range 3 {
		if _, err := db.Get(context.Background(), "user/7"); err != nil {
			log.Fatal(err)
		}
	}
	stats := db.Stats()
	fmt.Printf("%d write, %d reads, %d of them local\n", stats.Writes, stats.Reads, stats.LocalReads)
	// Output: 1 write, 3 reads, 3 of them local
}

func ExampleDB_Latencies() {
	db, remove := exampleDB("user/7", "Ada")
	defer remove()

	writes := db.Latencies().Writes
	fmt.Printf("%d write, counted in buckets from %v\n", writes.Count, writes.Buckets[0].UpTo)
	// Output: 1 write, counted in buckets from 100µs
}

func ExampleDB_Status() {
	db, remove := exampleDB("user/7", "Ada")
	defer remove()

	status, err := db.Status(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	for _, node := range status.Nodes {
		fmt.Printf("%s is %s, and keeps %d of %d nests\n", node.Name, node.State, node.Keeps, status.Nests)
	}
	// Output: solo is up, and keeps 1 of 1 nests
}

func ExampleDB_Where() {
	db, remove := exampleDB("user/7", "Ada")
	defer remove()

	at, err := db.Where(context.Background(), "user/7")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("keeper:", at.Keeper, "floor:", at.Floor, "at home:", at.Nest == at.Home)
	// Output: keeper: solo floor: [solo] at home: true
}

// SetFloor returns once the floor is recorded. The new replicas follow.
func ExampleDB_SetFloor() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cluster := exampleCluster(1)
	defer cluster.Close()
	db := cluster.DB(0)

	if err := db.SetFloor(ctx, 3); err != nil {
		log.Fatal(err)
	}
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		if status, err := db.Status(ctx); err == nil && status.Floor == 3 && status.BelowFloor == 0 {
			fmt.Println("every cell is on three members")
			break
		}
	}
	// Output: every cell is on three members
}

// Members name their regions in Config.Zone, such as "eu/a". These name none, so the
// cluster cannot promise more than to survive the loss of a node.
func ExampleDB_SetSurvival() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cluster := exampleCluster(3)
	defer cluster.Close()
	db := cluster.DB(0)

	if err := db.SetSurvival(ctx, kv.SurviveZone); err != nil {
		log.Fatal(err)
	}
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		if status, err := db.Status(ctx); err == nil && status.Misplaced == 0 {
			fmt.Println("goal:", status.Goal, "survives:", status.Survives)
			break
		}
	}
	// Output: goal: zone survives: node
}

// A removed member hands its replicas to the others, and then stops.
func ExampleDB_RemoveNode() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cluster := exampleCluster(2)
	defer cluster.Close()
	db := cluster.DB(0)

	if err := db.RemoveNode(ctx, "n3"); err != nil {
		log.Fatal(err)
	}
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		if status, err := db.Status(ctx); err == nil && len(status.Nodes) == 2 {
			fmt.Println(status.Nodes[0].Name, "and", status.Nodes[1].Name, "remain")
			break
		}
	}
	// Output: n1 and n2 remain
}

func ExampleDB_Compact() {
	ctx := context.Background()
	db, remove := exampleDB("user/7", "Ada", "upload", string(make([]byte, 1<<20)))
	defer remove()

	if err := db.Delete(ctx, "upload"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(db.Compact(ctx)) // Gives the space back, while the database serves.
	// Output: <nil>
}

func ExampleDB_Check() {
	db, remove := exampleDB("user/7", "Ada", "user/9", "Grace")
	defer remove()

	report, err := db.Check(context.Background())
	fmt.Println(report.Cells, "cells, problems:", report.Problems, err)
	// Output: 2 cells, problems: [] <nil>
}

// exampleStoppedNode returns the directory of a node that held user/7.
func exampleStoppedNode() (string, func()) {
	dir, remove := exampleDir()
	db, err := kv.Open(context.Background(), kv.Config{Dir: dir})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	if _, err := db.Put(context.Background(), "user/7", []byte("Ada")); err != nil {
		log.Fatal(err)
	}
	return dir, remove
}

func ExampleCheckDir() {
	dir, remove := exampleStoppedNode()
	defer remove()

	report, err := kv.CheckDir(context.Background(), dir)
	fmt.Println(report.Cells, "cell, problems:", report.Problems, err)
	// Output: 1 cell, problems: [] <nil>
}

func ExampleDB_Backup() {
	db, remove := exampleDB("user/7", "Ada", "user/9", "Grace")
	defer remove()

	var backup bytes.Buffer // Usually a file, synced before it is trusted.
	info, err := db.Backup(context.Background(), &backup)
	fmt.Println(info.Cells, "cells", err)
	// Output: 2 cells <nil>
}

func ExampleRestore() {
	ctx := context.Background()
	old, removeOld := exampleDB("user/7", "Ada")
	defer removeOld()
	var backup bytes.Buffer
	if _, err := old.Backup(ctx, &backup); err != nil {
		log.Fatal(err)
	}

	dir, remove := exampleDir()
	defer remove()
	if _, err := kv.Restore(ctx, dir, &backup); err != nil {
		log.Fatal(err)
	}
	db, err := kv.Open(ctx, kv.Config{Dir: dir})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	cell, err := db.Get(ctx, "user/7")
	fmt.Println(string(cell.Value), err)
	// Output: Ada <nil>
}

// Recover is the last resort when a majority is gone for good. It takes the
// directories of the stopped survivors, and reports what may have been lost.
func ExampleRecover() {
	survivor, remove := exampleStoppedNode()
	defer remove()

	recovery, err := kv.Recover(context.Background(), []string{survivor})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("intact:", recovery.Intact, "in doubt:", recovery.MayHaveLost, "lost:", recovery.Lost)
	// Output: intact: [0] in doubt: [] lost: []
}
