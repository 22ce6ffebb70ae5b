package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pogokv/pogokv/bench/load"
)

const natsConfig = `server_name: %[1]s
listen: %[2]q
jetstream { store_dir: %[1]s, sync_interval: always }
cluster { name: bench, listen: %[3]q, advertise: %[4]q, routes: [%[5]s] }
`

// natsKV has a replica on each node, and syncs every write.
func natsKV() store {
	return store{id: "nats", name: "NATS KV " + server.VERSION, weaker: "reads may be stale", start: startNATS}
}

func startNATS(t *turn, nodes int, rtt time.Duration) ([]load.Store, error) {
	program, err := t.build(module+"/bench/peers", module+"/bench/peers/nats")
	if err != nil {
		return nil, err
	}
	sites, err := t.sites(nodes, rtt)
	if err != nil {
		return nil, err
	}
	routes := list(sites, func(_ int, s site) string { return `"nats://` + s.via + `"` })
	for i, s := range sites {
		name := fmt.Sprint("n", i+1)
		path := filepath.Join(t.data, name+".conf")
		if err := os.WriteFile(path, fmt.Appendf(nil, natsConfig, name, s.client, s.peer, s.via, routes), 0o600); err != nil {
			return nil, err
		}
		if _, err := t.spawn(program, path); err != nil {
			return nil, err
		}
	}
	var conns []load.Store
	for _, s := range sites {
		var conn *nats.Conn
		if err := t.await(func(context.Context) (err error) {
			conn, err = nats.Connect(s.client, nats.NoReconnect())
			return err
		}); err != nil {
			return nil, err
		}
		t.atEnd(conn.Close)
		js, err := jetstream.New(conn)
		if err != nil {
			return nil, err
		}
		var c natsConn
		if err := t.await(func(ctx context.Context) (err error) {
			if c.bucket, err = js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: "bench", Replicas: nodes, Storage: jetstream.FileStorage}); err != nil {
				return err
			}
			return c.Put(ctx, "ready", nil)
		}); err != nil {
			return nil, err
		}
		conns = append(conns, c)
	}
	return conns, nil
}

type natsConn struct{ bucket jetstream.KeyValue }

func (c natsConn) Get(ctx context.Context, key string) ([]byte, error) {
	entry, err := c.bucket.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	return entry.Value(), nil
}

func (c natsConn) Put(ctx context.Context, key string, value []byte) error {
	_, err := c.bucket.Put(ctx, key, value)
	return err
}
