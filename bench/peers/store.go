package main

import (
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/pogokv/pogokv/bench/load"
)

// storeNames are what -stores takes.
var storeNames = []string{"pogokv", "etcd", "nats", "redis", "bbolt", "pebble", "badger", "dragonboat"}

// A store is a database that can be started for a turn.
type store struct {
	id, name, weaker string
	// start returns one connection to each node, when all serve.
	start func(t *turn, nodes int, rtt time.Duration) ([]load.Store, error)
}

// enter makes an entrant of each store that -stores allows.
func (l *lab) enter(measure func(*turn, store) ([]figure, error), stores ...store) (entrants []entrant) {
	for _, s := range stores {
		if slices.Contains(l.stores, s.id) && s.start != nil {
			entrants = append(entrants, entrant{s.name, s.weaker, func(t *turn) ([]figure, error) { return measure(t, s) }})
		}
	}
	return entrants
}

// drive starts the store, fills it, and puts it under load.
func (s store) drive(t *turn, nodes int, rtt time.Duration, o load.Options) (load.Result, error) {
	conns, err := s.start(t, nodes, rtt)
	if err == nil {
		err = load.Fill(t.ctx, conns, o)
	}
	if err != nil {
		return load.Result{}, err
	}
	return t.run(conns, o)
}

// run is [load.Run], for which it is an error if no call succeeds.
func (t *turn) run(conns []load.Store, o load.Options) (load.Result, error) {
	r, err := load.Run(t.ctx, conns, o)
	if err == nil && r.Ops == 0 {
		err = fmt.Errorf("no call succeeded; %d failed: %s", r.Errors, r.FirstError)
	}
	return r, err
}

// versioned adds to name the version of a module that this program was built with.
func versioned(name, path string) string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range info.Deps {
			if dep.Path == path {
				return name + " " + dep.Version[1:]
			}
		}
	}
	return name
}
