package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"runtime/pprof"
	"strings"
	"time"

	"github.com/pogokv/pogokv/bench/load"
	"github.com/pogokv/pogokv/bench/trace"
	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
)

const (
	// callPatience bounds a call that is not part of the load.
	callPatience = 15 * time.Second
	deleteBatch  = 2000
)

// ErrKeysLeft means that [Job.RunOn] could not clean up.
var ErrKeysLeft = errors.New("keys may be left")

// A Job is a load to put on a database.
type Job struct {
	Load load.Options
	// CPUProfile, if set, is given a profile of this process under the load.
	CPUProfile io.Writer
	// Direct makes [Job.Run] use one client for all nodes: see [kv.DialConfig].
	Direct bool
}

// Run runs the job on a temporary cluster. Clients share one TCP connection to
// each node, or if embedded, call the nodes directly.
func (j Job) Run(ctx context.Context, c Cluster, embedded bool) (result load.Result, err error) {
	j.Load.Regions = c.Regions
	err = c.use(ctx, func(nodes *kvtest.Cluster) error {
		var stores []load.Store
		if stores, j.Load.Counters = Embedded(nodes); !embedded {
			stores = nil
			for _, config := range Dialling(nodes.Addrs(), j.Direct) {
				db, err := kv.Dial(ctx, config)
				if err != nil {
					return err
				}
				defer db.Close()
				stores = append(stores, Store{db})
			}
		}
		result, err = j.drive(ctx, stores)
		return err
	})
	return result, err
}

// Dialling returns how to reach the nodes at addrs: with a thin client for each, or
// one direct client for all.
func Dialling(addrs []string, direct bool) (configs []kv.DialConfig) {
	if direct {
		return []kv.DialConfig{{Addrs: addrs, Direct: true}}
	}
	for _, addr := range addrs {
		configs = append(configs, kv.DialConfig{Addrs: []string{addr}})
	}
	return configs
}

// RunOn runs the job on a cluster that may hold other data, through the given
// clients. It keeps to a prefix that no key has, and deletes what it has put
// there, also when ctx ends.
func (j Job) RunOn(ctx context.Context, clients []*kv.DB) (load.Result, error) {
	var stores []load.Store
	for _, db := range clients {
		stores = append(stores, Store{db})
	}
	db := clients[0]
	j.Load.Counters = Store{db}.Counters
	for taken := true; taken; {
		j.Load.Prefix = "bench-" + strings.ToLower(rand.Text()[:5]) + "/"
		found, err := someKeys(ctx, db, kv.Prefix(j.Load.Prefix))
		if err != nil {
			return load.Result{}, err
		}
		taken = len(found) > 0
	}
	result, err := j.drive(ctx, stores)
	if j.Load.Progress != nil {
		j.Load.Progress("deleting the keys under " + j.Load.Prefix)
	}
	if failed := deleteAll(context.WithoutCancel(ctx), db, kv.Prefix(j.Load.Prefix)); failed != nil {
		err = errors.Join(err, fmt.Errorf("%w, which \"kv del --prefix %s\" removes: %w", ErrKeysLeft, j.Load.Prefix, failed))
	}
	return result, err
}

// Replay replays a trace on a temporary cluster. Clients call the nodes directly,
// as an application that embeds them does.
func Replay(ctx context.Context, c Cluster, t trace.Trace, o load.Options) (result load.Result, err error) {
	err = c.use(ctx, func(nodes *kvtest.Cluster) error {
		var stores []load.Store
		stores, o.Counters = Embedded(nodes)
		result, err = load.Replay(ctx, stores, t, o)
		return err
	})
	return result, err
}

func (j Job) drive(ctx context.Context, stores []load.Store) (load.Result, error) {
	if err := load.Fill(ctx, stores, j.Load); err != nil {
		return load.Result{}, err
	}
	if j.CPUProfile != nil {
		if err := pprof.StartCPUProfile(j.CPUProfile); err != nil {
			return load.Result{}, err
		}
		defer pprof.StopCPUProfile()
	}
	return load.Run(ctx, stores, j.Load)
}

func someKeys(ctx context.Context, db *kv.DB, r kv.Range) (keys []string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	for cell, err := range db.Scan(ctx, r, kv.KeysOnly(), kv.Limit(deleteBatch)) {
		if err != nil {
			return nil, err
		}
		keys = append(keys, cell.Key)
	}
	return keys, nil
}

func deleteAll(ctx context.Context, db *kv.DB, r kv.Range) error {
	for {
		keys, err := someKeys(ctx, db, r)
		if err != nil || len(keys) == 0 {
			return err
		}
		ops := make([]kv.Op, len(keys))
		for i, key := range keys {
			ops[i] = kv.DeleteOp(key)
		}
		bounded, cancel := context.WithTimeout(ctx, callPatience)
		_, err = db.Batch(bounded, ops)
		if cancel(); err != nil {
			return err
		}
	}
}
