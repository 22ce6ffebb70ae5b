package main

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"hash/crc32"
	"io"
	"path/filepath"
	"sync"
	"time"

	"github.com/lni/dragonboat/v4"
	"github.com/lni/dragonboat/v4/config"
	"github.com/lni/dragonboat/v4/logger"
	"github.com/lni/dragonboat/v4/statemachine"

	"github.com/pogokv/pogokv/bench/load"
)

// dragonboatPatience is the deadline that Dragonboat demands of each call.
const dragonboatPatience = 10 * time.Second

var quietDragonboat = sync.OnceFunc(func() {
	for _, name := range []string{"config", "dragonboat", "logdb", "pebblekv", "raft", "raftpb", "registry", "rsm", "server", "settings", "transport"} {
		logger.GetLogger(name).SetLevel(logger.CRITICAL)
	}
})

// dragonboatStore is Dragonboat's nodes inside this process, with keys hashed over so many
// Raft groups. Each node has one synced log, so that its groups share their syncs.
func dragonboatStore(shards uint64) store {
	return store{
		id: "dragonboat", name: fmt.Sprint("Dragonboat 4, shards: ", shards),
		weaker: "its state is a map in memory, and only its log is on disk",
		start: func(t *turn, nodes int, rtt time.Duration) ([]load.Store, error) {
			quietDragonboat()
			sites, err := t.sites(nodes, rtt)
			if err != nil {
				return nil, err
			}
			members := map[uint64]dragonboat.Target{}
			for i, s := range sites {
				members[uint64(i+1)] = s.via
			}
			var conns []load.Store
			for i, s := range sites {
				node, err := startDragonboat(t, uint64(i+1), s, members, shards)
				if err != nil {
					return nil, err
				}
				conns = append(conns, node)
			}
			return conns, t.await(func(ctx context.Context) error {
				for _, conn := range conns {
					for shard := range shards {
						if _, err := conn.(dragonboatNode).host.SyncRead(ctx, shard+1, ""); err != nil {
							return err
						}
					}
				}
				return nil
			})
		},
	}
}

func startDragonboat(t *turn, id uint64, s site, members map[uint64]dragonboat.Target, shards uint64) (dragonboatNode, error) {
	expert := config.GetDefaultExpertConfig()
	expert.LogDB.Shards, expert.Engine.ExecShards = 1, 1
	host, err := dragonboat.NewNodeHost(config.NodeHostConfig{
		NodeHostDir: filepath.Join(t.data, fmt.Sprint("n", id)), RaftAddress: s.via, ListenAddress: s.peer, RTTMillisecond: 50, Expert: expert,
	})
	if err != nil {
		return dragonboatNode{}, err
	}
	t.atEnd(host.Close)
	for shard := uint64(1); shard <= shards && err == nil; shard++ {
		err = host.StartReplica(members, false, func(_, _ uint64) statemachine.IStateMachine { return &mapMachine{map[string][]byte{}} },
			config.Config{ShardID: shard, ReplicaID: id, ElectionRTT: 20, HeartbeatRTT: 2, CheckQuorum: true, PreVote: true})
	}
	return dragonboatNode{host, shards}, err
}

type dragonboatNode struct {
	host   *dragonboat.NodeHost
	shards uint64
}

func (n dragonboatNode) shardOf(key string) uint64 {
	return 1 + uint64(crc32.ChecksumIEEE([]byte(key)))%n.shards
}

func (n dragonboatNode) Get(ctx context.Context, key string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, dragonboatPatience)
	defer cancel()
	value, err := n.host.SyncRead(ctx, n.shardOf(key), key)
	if err != nil {
		return nil, err
	} else if value.([]byte) == nil {
		return nil, errMissing
	}
	return value.([]byte), nil
}

func (n dragonboatNode) Put(ctx context.Context, key string, value []byte) error {
	ctx, cancel := context.WithTimeout(ctx, dragonboatPatience)
	defer cancel()
	command := append(append(append(make([]byte, 0, len(key)+1+len(value)), key...), 0), value...)
	_, err := n.host.SyncPropose(ctx, n.host.GetNoOPSession(n.shardOf(key)), command)
	return err
}

// A mapMachine is the state of one shard. A command is a key, a zero byte and a value.
type mapMachine struct{ cells map[string][]byte }

func (m *mapMachine) Update(e statemachine.Entry) (statemachine.Result, error) {
	key, value, _ := bytes.Cut(e.Cmd, []byte{0})
	m.cells[string(key)] = bytes.Clone(value)
	return statemachine.Result{}, nil
}

func (m *mapMachine) Lookup(key any) (any, error) { return bytes.Clone(m.cells[key.(string)]), nil }

func (m *mapMachine) SaveSnapshot(w io.Writer, _ statemachine.ISnapshotFileCollection, _ <-chan struct{}) error {
	return gob.NewEncoder(w).Encode(m.cells)
}

func (m *mapMachine) RecoverFromSnapshot(r io.Reader, _ []statemachine.SnapshotFile, _ <-chan struct{}) error {
	clear(m.cells)
	return gob.NewDecoder(r).Decode(&m.cells)
}

func (m *mapMachine) Close() error { return nil }
