package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/pogokv/pogokv/bench/load"
)

// etcdMaxTxn is etcd's default limit on the operations in one transaction.
const etcdMaxTxn = 128

var errMissing = errors.New("the key is missing")

// etcd has its defaults, under which writes are synced and reads linearizable.
// The connection to its leader comes first, unless their order says which region each is in.
func etcd() store {
	return store{id: "etcd", name: versioned("etcd", "go.etcd.io/etcd/client/v3"), start: startEtcd}
}

// etcdLeader is etcd with every client at its leader, so that no call is passed on.
func etcdLeader() store {
	s := etcd()
	s.name += ", leader"
	s.start = func(t *turn, nodes int, rtt time.Duration) ([]load.Store, error) {
		conns, err := startEtcd(t, nodes, rtt)
		return conns[:min(len(conns), 1)], err
	}
	return s
}

func startEtcd(t *turn, nodes int, rtt time.Duration) ([]load.Store, error) {
	program, err := t.build(module+"/bench/peers", module+"/bench/peers/etcd")
	if err != nil {
		return nil, err
	}
	sites, err := t.sites(nodes, rtt)
	if err != nil {
		return nil, err
	}
	members := list(sites, func(i int, s site) string { return fmt.Sprintf("n%d=http://%s", i+1, s.via) })
	for i, s := range sites {
		if _, err := t.spawn(program, "--name", fmt.Sprint("n", i+1), "--log-level", "error",
			"--listen-client-urls", "http://"+s.client, "--advertise-client-urls", "http://"+s.client,
			"--listen-peer-urls", "http://"+s.peer, "--initial-advertise-peer-urls", "http://"+s.via,
			"--initial-cluster", members); err != nil {
			return nil, err
		}
	}
	var conns []load.Store
	for i, s := range sites {
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{s.client}, Logger: zap.NewNop()})
		if err != nil {
			return nil, err
		}
		t.closeAtEnd(client)
		conns = append(conns, etcdConn{client})
		if err := t.await(func(ctx context.Context) error {
			if _, err := client.Get(ctx, "ready"); err != nil {
				return err
			}
			status, err := client.Status(ctx, s.client)
			if err == nil && t.regions == 0 && status.Leader == status.Header.MemberId {
				conns[0], conns[i] = conns[i], conns[0]
			}
			return err
		}); err != nil {
			return nil, err
		}
	}
	return conns, nil
}

type etcdConn struct{ client *clientv3.Client }

func (c etcdConn) Get(ctx context.Context, key string) ([]byte, error) {
	reply, err := c.client.Get(ctx, key)
	if err != nil {
		return nil, err
	} else if len(reply.Kvs) == 0 {
		return nil, errMissing
	}
	return reply.Kvs[0].Value, nil
}

func (c etcdConn) Put(ctx context.Context, key string, value []byte) error {
	_, err := c.client.Put(ctx, key, string(value))
	return err
}

func (c etcdConn) PutAll(ctx context.Context, keys []string, values [][]byte) error {
	ops := make([]clientv3.Op, len(keys))
	for i, key := range keys {
		ops[i] = clientv3.OpPut(key, string(values[i]))
	}
	for part := range slices.Chunk(ops, etcdMaxTxn) {
		if _, err := c.client.Txn(ctx).Then(part...).Commit(); err != nil {
			return err
		}
	}
	return nil
}

// Transfer takes two calls: one reads both keys, and one writes them if neither has changed.
// If one has, the second call reads them again.
func (c etcdConn) Transfer(ctx context.Context, from, to string) error {
	gets := []clientv3.Op{clientv3.OpGet(from), clientv3.OpGet(to)}
	reply, err := c.client.Txn(ctx).Then(gets...).Commit()
	for err == nil {
		a, b := reply.Responses[0].GetResponseRange().Kvs, reply.Responses[1].GetResponseRange().Kvs
		if len(a) == 0 || len(b) == 0 {
			return errMissing
		}
		debited, credited, short := load.Transfer(a[0].Value, b[0].Value)
		if short != nil {
			return short
		}
		reply, err = c.client.Txn(ctx).
			If(clientv3.Compare(clientv3.ModRevision(from), "=", a[0].ModRevision), clientv3.Compare(clientv3.ModRevision(to), "=", b[0].ModRevision)).
			Then(clientv3.OpPut(from, string(debited)), clientv3.OpPut(to, string(credited))).Else(gets...).Commit()
		if err == nil && reply.Succeeded {
			return nil
		}
	}
	return err
}
