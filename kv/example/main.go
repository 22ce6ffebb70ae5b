// Example is a link shortener that embeds PogoKV. Three instances are the whole
// deployment: there is no database server, and any one of them may stop.
//
//	go build -o shortener ./kv/example
//	all=127.0.0.1:7401,127.0.0.1:7402,127.0.0.1:7403
//	for i in 1 2 3; do
//		./shortener -dir data$i -listen 127.0.0.1:740$i -join $all -http 127.0.0.1:808$i &
//	done
//
//	curl -N 127.0.0.1:8083/events &
//	curl 127.0.0.1:8081/links -d '{"url": "https://example.com/", "code": "docs", "ttl": "24h"}'
//	curl -i 127.0.0.1:8082/docs
//	curl 127.0.0.1:8083/links/docs
//	curl '127.0.0.1:8082/links?host=example.com'
//	curl -X DELETE 127.0.0.1:8081/links/docs
//
// links.go has the links and their counters, index.go a secondary index that is
// listed newest first, and outbox.go the delivery of every change to the URL
// given with -webhook. The service has no accounts,
// so whoever reaches its HTTP port can make and delete links. It imports only
// package kv.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/pogokv/pogokv/kv"
)

func main() {
	config := kv.Config{Secret: os.Getenv("KV_SECRET"), Logger: slog.Default()}
	flag.StringVar(&config.Dir, "dir", "links", "the `directory` of this instance's data")
	flag.StringVar(&config.Listen, "listen", "", "the `address` for the other instances; beyond loopback, set KV_SECRET")
	flag.Func("join", "the -listen `addresses` of all instances, with commas", func(list string) error {
		config.Join = strings.Split(list, ",")
		return nil
	})
	addr := flag.String("http", "127.0.0.1:8080", "the `address` of the web service")
	webhook := flag.String("webhook", "", "a `URL` to which each change of a link is posted, in order and at least once")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	l, err := net.Listen("tcp", *addr)
	if err == nil {
		err = run(ctx, config, l, *webhook)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "shortener:", err)
		os.Exit(1)
	}
}

// run is one instance. It serves on l until ctx ends or its node stops.
func run(ctx context.Context, config kv.Config, l net.Listener, webhook string) (err error) {
	defer l.Close()
	db, err := kv.Open(ctx, config) // Waits until the cluster can serve.
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()

	var delivering sync.WaitGroup
	defer delivering.Wait()
	streams, endStreams := context.WithCancel(ctx)
	defer endStreams()
	if webhook != "" {
		delivering.Go(func() { outbox{db, webhook, config.Logger}.run(streams) })
	}
	server := &http.Server{
		Handler:     newService(links{db}, streams, config.Logger),
		ReadTimeout: 10 * time.Second,
		IdleTimeout: time.Minute,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	config.Logger.Info("serving links", "addr", l.Addr())
	select {
	case <-ctx.Done():
	case <-db.Done():
		err = db.Err()
	case err = <-failed:
	}

	// Requests in flight finish before the node leaves.
	endStreams()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*requestTimeout)
	defer cancel()
	return errors.Join(err, server.Shutdown(grace))
}
