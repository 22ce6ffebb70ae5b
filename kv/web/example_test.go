package web_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/web"
)

// A program with a server and a registry of its own adds a node to both.
func ExampleHandler() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	db, err := kv.Open(context.Background(), kv.Config{Dir: dir})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	registry := prometheus.NewRegistry()
	registry.MustRegister(web.Collector(db))
	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("/kv/", http.StripPrefix("/kv", web.Handler(db, web.Options{})))
	server := httptest.NewServer(mux)
	defer server.Close()

	reply, err := server.Client().Get(server.URL + "/kv/v1/status")
	if err != nil {
		log.Fatal(err)
	}
	defer reply.Body.Close()
	fmt.Println(reply.Status)
	// Output: 200 OK
}
