package kv_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/pogokv/pogokv/kv"
)

// exampleMember opens a temporary cluster of one, with a port.
func exampleMember(secret string) (*kv.DB, func()) {
	dir, remove := exampleDir()
	db, err := kv.Open(context.Background(), kv.Config{Dir: dir, Listen: "127.0.0.1:0", Secret: secret})
	if err != nil {
		log.Fatal(err)
	}
	return db, func() { db.Close(); remove() }
}

// Empty nodes that share a Join list found a cluster. Each is usually a process
// of its own, with a fixed address in Listen.
func ExampleOpen_cluster() {
	ctx := context.Background()
	dir, remove := exampleDir()
	defer remove()

	var listeners []net.Listener
	var all []string
	for range 3 {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			log.Fatal(err)
		}
		listeners, all = append(listeners, l), append(all, l.Addr().String())
	}
	nodes := make([]*kv.DB, 3)
	var opening sync.WaitGroup
	for i, l := range listeners {
		opening.Go(func() { // Open waits for the others.
			var err error
			nodes[i], err = kv.Open(ctx, kv.Config{Dir: filepath.Join(dir, strconv.Itoa(i)), Listener: l, Join: all})
			if err != nil {
				log.Fatal(err)
			}
		})
	}
	opening.Wait()
	defer nodes[1].Close()
	defer nodes[2].Close()

	if _, err := nodes[0].Put(ctx, "user/7", []byte("Ada")); err != nil {
		log.Fatal(err)
	}
	nodes[0].Close()
	cell, err := nodes[2].Get(ctx, "user/7")
	fmt.Println(string(cell.Value), err)
	// Output: Ada <nil>
}

// A visitor has no disk and no vote, and still reads its hot keys from memory.
func ExampleOpen_visitor() {
	ctx := context.Background()
	member, remove := exampleMember("")
	defer remove()

	visitor, err := kv.Open(ctx, kv.Config{Join: []string{member.Addr()}, Visitor: true})
	if err != nil {
		log.Fatal(err)
	}
	defer visitor.Close()
	for _, price := range []string{"10", "12"} {
		if _, err := member.Put(ctx, "price", []byte(price)); err != nil {
			log.Fatal(err)
		}
		cell, err := visitor.Get(ctx, "price") // Never stale.
		fmt.Println(string(cell.Value), err)
	}
	// Output:
	// 10 <nil>
	// 12 <nil>
}

func ExampleDial() {
	ctx := context.Background()
	member, remove := exampleMember("")
	defer remove()

	client, err := kv.Dial(ctx, kv.DialConfig{Addrs: []string{member.Addr()}})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	fmt.Println(client.Add(ctx, "visits", 1))
	// Output: 1 <nil>
}

// With port 0 the system picks one, and Addr tells which.
func ExampleDB_Addr() {
	dir, remove := exampleDir()
	defer remove()

	db, err := kv.Open(context.Background(), kv.Config{Dir: dir, Listen: "127.0.0.1:0"})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	host, port, err := net.SplitHostPort(db.Addr())
	fmt.Println(host, port != "0", err)
	// Output: 127.0.0.1 true <nil>
}

// An embedded node with no port lets its owner's other programs in through a
// socket in a private directory.
func ExampleDB_ServeClients() {
	ctx, stop := context.WithCancel(context.Background())
	db, remove := exampleDB("user/7", "Ada")
	defer remove()
	dir, removeDir := exampleDir()
	defer removeDir()

	l, err := net.Listen("unix", filepath.Join(dir, "s"))
	if err != nil {
		log.Fatal(err)
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := db.ServeClients(ctx, l); err != nil && ctx.Err() == nil {
			log.Print(err)
		}
	})
	defer serving.Wait()
	defer stop()

	client, err := kv.Dial(ctx, kv.DialConfig{
		Addrs: []string{l.Addr().String()},
		DialContext: func(ctx context.Context, _, path string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", path)
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	cell, err := client.Get(ctx, "user/7")
	fmt.Println(string(cell.Value), err)
	// Output: Ada <nil>
}

// Make the secret once, and give it to every member as Config.Secret.
func ExampleNewSecret() {
	member, remove := exampleMember(kv.NewSecret())
	defer remove()

	_, err := kv.Dial(context.Background(), kv.DialConfig{Addrs: []string{member.Addr()}})
	fmt.Println("a stranger is refused:", errors.Is(err, kv.ErrDenied))
	// Output: a stranger is refused: true
}

func ExampleNewToken() {
	ctx := context.Background()
	secret := kv.NewSecret()
	member, remove := exampleMember(secret)
	defer remove()

	token, err := kv.NewToken(secret, kv.ReadOnly)
	if err != nil {
		log.Fatal(err)
	}
	client, err := kv.Dial(ctx, kv.DialConfig{Addrs: []string{member.Addr()}, Token: token})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	fmt.Println(client.Count(ctx, kv.Range{}))
	_, err = client.Put(ctx, "user/7", []byte("Ada"))
	fmt.Println("a write is refused:", errors.Is(err, kv.ErrDenied))
	// Output:
	// 0 <nil>
	// a write is refused: true
}

func ExampleDB_Secured() {
	db, remove := exampleDB() // Opened without a Secret.
	defer remove()

	fmt.Println(db.Secured())
	// Output: false
}

// A front end of your own can honour the cluster's tokens.
func ExampleDB_Authorize() {
	dir, remove := exampleDir()
	defer remove()
	secret := kv.NewSecret()
	db, err := kv.Open(context.Background(), kv.Config{Dir: dir, Secret: secret})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	token, err := kv.NewToken(secret, kv.ReadWrite)
	if err != nil {
		log.Fatal(err)
	}
	access, err := db.Authorize(token)
	fmt.Println(access == kv.ReadWrite, err)
	_, err = db.Authorize("a guess")
	fmt.Println(errors.Is(err, kv.ErrDenied))
	// Output:
	// true <nil>
	// true
}
