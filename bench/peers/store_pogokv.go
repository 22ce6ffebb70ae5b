package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/pogokv/pogokv/bench"
	"github.com/pogokv/pogokv/bench/load"
	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
)

// pogokv runs "kv serve" with its defaults, but for flags, and dials each node.
func pogokv(name string, flags ...string) store {
	return served(name, flags, 1, func(ctx context.Context, addrs []string) (*kv.DB, error) {
		return kv.Dial(ctx, kv.DialConfig{Addrs: addrs})
	})
}

// viaOne is pogokv with one thin client, of the first node.
func viaOne(name string) store {
	return served(name, nil, math.MaxInt, func(ctx context.Context, addrs []string) (*kv.DB, error) {
		return kv.Dial(ctx, kv.DialConfig{Addrs: addrs[:1]})
	})
}

// direct is pogokv with one thin client, which sends each call to its key's keeper.
func direct(name string) store {
	return served(name, nil, math.MaxInt, func(ctx context.Context, addrs []string) (*kv.DB, error) {
		return kv.Dial(ctx, kv.DialConfig{Addrs: addrs, Direct: true})
	})
}

// visited is pogokv with a visitor in place of each thin client.
func visited(name string) store {
	return served(name, nil, 1, func(ctx context.Context, addrs []string) (*kv.DB, error) {
		return kv.Open(ctx, kv.Config{Join: addrs, Visitor: true})
	})
}

// served starts a cluster, and calls connect for each span of its nodes.
func served(name string, flags []string, span int, connect func(ctx context.Context, addrs []string) (*kv.DB, error)) store {
	return store{id: "pogokv", name: name, start: func(t *turn, nodes int, rtt time.Duration) ([]load.Store, error) {
		sites, err := t.sites(nodes, rtt)
		if err == nil {
			err = serveKV(t, sites, flags...)
		}
		if err != nil {
			return nil, err
		}
		var addrs []string
		for _, s := range sites {
			addrs = append(addrs, s.peer)
		}
		var conns []load.Store
		for some := range slices.Chunk(addrs, min(span, nodes)) {
			db, err := connect(t.ctx, some)
			if err != nil {
				return nil, err
			}
			t.closeAtEnd(db)
			conns = append(conns, bench.Store{DB: db})
		}
		return conns, nil
	}}
}

// kvProgram returns the path of the kv program that the turn runs.
func (t *turn) kvProgram() (string, error) {
	if t.kv != "" {
		return filepath.Abs(t.kv)
	}
	return t.build(module, module+"/cli/kv")
}

func serveKV(t *turn, sites []site, flags ...string) error {
	program, err := t.kvProgram()
	if err != nil {
		return err
	}
	join := list(sites, func(_ int, s site) string { return s.via })
	outputs := make([]string, len(sites))
	for i, s := range sites {
		name := fmt.Sprint("n", i+1)
		args := []string{"serve", "--dir", name, "--name", name, "--listen", s.peer, "--advertise", s.via, "--join", join, "--log-level", "warn"}
		if t.regions > 0 {
			args = append(args, "--zone", kvtest.Regions{Count: t.regions}.Zone(i))
		}
		if outputs[i], err = t.spawn(program, append(args, flags...)...); err != nil {
			return err
		}
	}
	ready := regexp.MustCompile(`(?m)^ready `)
	return t.await(func(context.Context) error {
		for _, path := range outputs {
			if text, err := os.ReadFile(path); !ready.Match(text) {
				return errors.Join(err, fmt.Errorf("kv serve says %q", text))
			}
		}
		return nil
	})
}

// embedded is one node with no port, inside this process. Zero nests are the default.
func embedded(name string, nests int) store {
	return store{id: "pogokv", name: name, start: func(t *turn, _ int, _ time.Duration) ([]load.Store, error) {
		db, err := kv.Open(t.ctx, kv.Config{Dir: t.data, Nests: nests})
		if err != nil {
			return nil, err
		}
		t.closeAtEnd(db)
		return []load.Store{bench.Store{DB: db}}, nil
	}}
}
