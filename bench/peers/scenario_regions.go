package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/pogokv/pogokv/bench"
	"github.com/pogokv/pogokv/bench/load"
	"github.com/pogokv/pogokv/kv"
)

const regionCount, regionNodes = 3, 9

// planRegions measures each locality on the same servers, with keys of its own.
func planRegions(l *lab) (plan, error) {
	if runtime.GOOS != "linux" {
		return plan{}, errors.New("only Linux tells the proxies which server calls")
	}
	o := l.load
	o.Workload, o.Demand, o.Regions, o.WarmUp = "A", load.Regional, regionCount, l.settle
	measure := func(t *turn, s store) (figures []figure, err error) {
		t.regions = regionCount
		conns, err := s.start(t, regionNodes, l.rtt)
		if err != nil {
			return nil, err
		}
		var failed int64
		for _, locality := range []int{70, 90} {
			o := o
			o.Locality, o.Prefix = locality, fmt.Sprintf("bench-%05d/", locality)
			if err := load.Fill(t.ctx, conns, o); err != nil {
				return nil, err
			}
			r, err := t.run(conns, o)
			if err != nil {
				return nil, err
			}
			for _, row := range []load.Row{{Name: "put", Latency: r.Put}, {Name: "get", Latency: r.Get}} {
				name := fmt.Sprintf("%d%% local, %s ", locality, row.Name)
				figures = append(figures, figure{name + "mean", micros, row.Mean}, figure{name + "median", micros, row.P50}, figure{name + "p99", micros, row.P99})
			}
			failed += r.Errors
		}
		return append(figures, figure{failedCalls, number, float64(failed)}), nil
	}
	return plan{
		title:    fmt.Sprintf("%d nodes in %d regions %v apart, %d clients, %s", regionNodes, regionCount, l.rtt, o.Clients, describe(o)),
		notes:    []string{dialled, "Each client dials a node of its own region. Proxies delay the links between regions, and no others."},
		contests: []contest{{"A: 50% reads", l.enter(measure, surviving(kv.SurviveZone), surviving(kv.SurviveRegion), etcd())}},
	}, nil
}

// surviving is pogokv with a survival goal.
func surviving(goal kv.Survival) store {
	s := pogokv("PogoKV, survive " + string(goal))
	if goal == kv.SurviveZone {
		s.weaker = "losing a region takes that region's keys away"
	}
	start := s.start
	s.start = func(t *turn, nodes int, rtt time.Duration) ([]load.Store, error) {
		conns, err := start(t, nodes, rtt)
		if err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(t.ctx, startPatience)
		defer cancel()
		return conns, bench.Survive(ctx, conns[0].(bench.Store).DB, goal)
	}
	return s
}
