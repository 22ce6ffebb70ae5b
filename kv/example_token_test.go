package kv_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/pogokv/pogokv/kv"
)

func ExampleDB_CreateToken() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "pogokv")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	db, err := kv.Open(ctx, kv.Config{Dir: dir, Secret: kv.NewSecret()})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	// The token would serve as DialConfig.Token too, or as a visitor's Config.Token.
	token, err := db.CreateToken(ctx, "shop", kv.ReadWrite, "shop/")
	if err != nil {
		log.Fatal(err)
	}
	shop, err := db.WithToken(token)
	if err != nil {
		log.Fatal(err)
	}
	for _, key := range []string{"shop/hours", "payroll/ann"} {
		_, err := shop.Put(ctx, key, []byte("9-17"))
		fmt.Println(key, "denied:", errors.Is(err, kv.ErrDenied))
	}
	// Output:
	// shop/hours denied: false
	// payroll/ann denied: true
}
