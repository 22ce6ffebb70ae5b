package demo

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/pogokv/pogokv/bench"
	"github.com/pogokv/pogokv/bench/load"
	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/web"
)

// Show serves the live page on l, and keeps the cluster under demand that shifts
// from node to node, or from region to region. It calls ready, with a key to look up, once
// there is something to see. It closes l, and returns nil when ctx ends.
func Show(ctx context.Context, c bench.Cluster, l net.Listener, ready func(key string)) (err error) {
	defer l.Close()
	// A short memory and few slots make ants starve and leave while one watches.
	nodes, err := c.Start(ctx, func(config *kv.Config) { config.HalfLife, config.MaxCells = 10*time.Second, 400 })
	if err != nil {
		return unlessEnded(ctx, err)
	}
	defer func() { err = errors.Join(err, nodes.Close()) }()
	if err := (web.Options{}).Check(nodes.DB(0), l.Addr()); err != nil {
		return err
	}
	stores, _ := bench.Embedded(nodes)
	loads := []load.Options{
		{Prefix: "page/", Workload: "B", Keys: 60 * c.Nodes},
		{Prefix: "cart/", Workload: "A", Keys: 20 * c.Nodes},
	}
	for i := range loads {
		o := &loads[i]
		o.Demand, o.Shift, o.Duration = load.Sun, 20*time.Second, time.Hour
		o.Regions = c.Regions
		o.Rate, o.Clients, o.Seed = 60*c.Nodes, 12*c.Nodes, uint64(i)
		if err := load.Fill(ctx, stores, *o); err != nil {
			return unlessEnded(ctx, err)
		}
	}
	showing, stop := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	for _, o := range loads {
		running.Go(func() {
			var err error
			for err == nil {
				_, err = load.Run(showing, stores, o)
			}
			stop(err)
		})
	}
	ready(load.Key(loads[1].Prefix, 0))
	stop(web.Serve(showing, nodes.DB(0), l, web.Options{}))
	running.Wait()
	return unlessEnded(ctx, context.Cause(showing))
}

func unlessEnded(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
