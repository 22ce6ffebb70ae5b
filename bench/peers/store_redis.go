package main

import (
	"context"
	"net"
	"os/exec"
	"regexp"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/pogokv/pogokv/bench/load"
)

// redis is Valkey or Redis, whichever is on the PATH, as one node that syncs every
// write. With neither, it cannot start, and takes no part.
func redis() store {
	for _, kind := range [][2]string{{"Valkey", "valkey-server"}, {"Redis", "redis-server"}} {
		if banner, err := exec.Command(kind[1], "--version").Output(); err == nil {
			return store{
				id: "redis", name: kind[0] + " " + string(regexp.MustCompile(`[0-9]+(\.[0-9]+)+`).Find(banner)),
				weaker: "one node, with no replica",
				start:  func(t *turn, _ int, _ time.Duration) ([]load.Store, error) { return startRedis(t, kind[1]) },
			}
		}
	}
	return store{}
}

func startRedis(t *turn, program string) ([]load.Store, error) {
	sites, err := t.sites(1, 0)
	if err != nil {
		return nil, err
	}
	c := redisConn{addr: sites[0].client}
	host, port, _ := net.SplitHostPort(c.addr)
	// A rewrite of the log would fork a process that could outlive the turn.
	if _, err := t.spawn(program, "--bind", host, "--port", port, "--save", "",
		"--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0"); err != nil {
		return nil, err
	}
	// This client pipelines concurrent calls on one connection, as the others do.
	if err := t.await(func(context.Context) (err error) {
		c.client, err = valkey.NewClient(valkey.ClientOption{
			InitAddress: []string{c.addr}, ForceSingleClient: true, DisableCache: true, PipelineMultiplex: -1, AlwaysPipelining: true,
		})
		return err
	}); err != nil {
		return nil, err
	}
	t.atEnd(c.client.Close)
	return []load.Store{c}, nil
}

type redisConn struct {
	addr   string
	client valkey.Client
}

func (c redisConn) Get(ctx context.Context, key string) ([]byte, error) {
	return c.client.Do(ctx, c.client.B().Get().Key(key).Build()).AsBytes()
}

func (c redisConn) Put(ctx context.Context, key string, value []byte) error {
	return c.client.Do(ctx, c.client.B().Set().Key(key).Value(valkey.BinaryString(value)).Build()).Error()
}
