package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/pogokv/pogokv/bench/load"
)

var redisPortLine = regexp.MustCompile(`(?m)^ready .*redis\W+(127\.0\.0\.1:\d+)`)

// redisPort is "kv serve" behind its Redis port. Each call under way has a
// connection to itself, as with the clients of most languages.
func redisPort(name string) store {
	return store{id: "pogokv", name: name, start: func(t *turn, nodes int, rtt time.Duration) ([]load.Store, error) {
		sites, err := t.sites(nodes, rtt)
		if err == nil {
			err = serveKV(t, sites, "--redis", "127.0.0.1:0")
		}
		if err != nil {
			return nil, err
		}
		outputs, err := filepath.Glob(filepath.Join(t.data, "log-*"))
		if err != nil {
			return nil, err
		}
		var conns []load.Store
		for _, path := range outputs {
			text, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			found := redisPortLine.FindSubmatch(text)
			if found == nil {
				return nil, fmt.Errorf("kv serve names no Redis port in %q", text)
			}
			c := redisConn{addr: string(found[1])}
			if c.client, err = valkey.NewClient(valkey.ClientOption{
				InitAddress: []string{c.addr}, ForceSingleClient: true, DisableCache: true, AlwaysRESP2: true, DisableAutoPipelining: true,
			}); err != nil {
				return nil, err
			}
			t.atEnd(c.client.Close)
			conns = append(conns, pooledRedis{c})
		}
		return conns, nil
	}}
}

// pooledRedis makes its calls with no context, since the client hands a call that
// can be cancelled to other goroutines. The end of the turn stops the servers, and so the calls.
type pooledRedis struct{ conn redisConn }

func (p pooledRedis) Get(_ context.Context, key string) ([]byte, error) {
	return p.conn.Get(context.Background(), key)
}

func (p pooledRedis) Put(_ context.Context, key string, value []byte) error {
	return p.conn.Put(context.Background(), key, value)
}
