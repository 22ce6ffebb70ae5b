package cli

import (
	"context"
	"fmt"
	"net"
	"time"

	urfave "github.com/urfave/cli/v2"

	"github.com/pogokv/pogokv/bench"
	"github.com/pogokv/pogokv/cli/internal/demo"
)

func demoCommand() command {
	return command{
		name: "demo", group: groupOther,
		summary: "watch reads turn local, cells move, a node die and the floor return",
		about: "The cluster is temporary, and every figure is measured as you watch. With --http it\n" +
			"runs on instead, under demand that shifts from node to node, and serves its live page.\n" +
			"With --regions it also shows what \"kv survive zone\" does for writes.",
		examples: []string{"kv demo", "kv demo --regions 3", "kv demo --http 127.0.0.1:8080"},
		flags: experimentFlags(bench.Cluster{Nodes: 5, RTT: 50 * time.Millisecond},
			&urfave.StringFlag{Name: "http", Usage: "serve the live page at the loopback address `HOST:PORT`"},
			&urfave.DurationFlag{Name: "duration", DefaultText: "until interrupted", Usage: "with --http, stop after `DURATION`"},
			regionsFlag(), surviveFlag(),
		),
		run: (*call).demo,
	}
}

func (c *call) demo() error {
	cluster, err := c.temporaryCluster()
	switch {
	case err != nil:
		return err
	case c.flags.IsSet("http"):
		return c.serveDemo(cluster)
	case c.flags.IsSet("duration"):
		return usage("--duration goes with --http")
	case c.flags.IsSet("survive"):
		return usage("--survive goes with --http; without it, --regions shows both goals")
	case cluster.Nodes < 4:
		return usage("the demo needs at least 4 nodes: a floor of three, and one to lose")
	}
	ctx, cancel := c.timed()
	defer cancel()
	story, err := demo.Tell(ctx, cluster, func(line string) {
		if !c.wantsJSON() {
			c.printf("%s\n", line)
			_ = c.out.Flush() // Main reports the error.
		}
	})
	if err != nil {
		return c.explainCancel(ctx, err)
	}
	if c.wantsJSON() {
		return c.printJSON(story)
	}
	c.printf("\nTo watch the ants at work: kv demo --http 127.0.0.1:8080\n")
	if cluster.Regions == 0 {
		c.printf("To see writes stay within their region: kv demo --regions 3\n")
	}
	return nil
}

func (c *call) serveDemo(cluster bench.Cluster) error {
	addr, duration := c.flags.String("http"), c.flags.Duration("duration")
	if err := checkAddr(addr); err != nil {
		return fmt.Errorf("--http: %w", err)
	}
	if c.flags.IsSet("duration") && duration <= 0 {
		return usage("--duration must be more than zero")
	}
	if host, _, _ := net.SplitHostPort(addr); host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return usage("--http: the demo's cluster is open to whoever reaches it, so it serves only on loopback, such as 127.0.0.1:8080")
	}
	l, err := new(net.ListenConfig).Listen(c.ctx, "tcp", addr)
	if err != nil {
		return fmt.Errorf("--http: %w", err)
	}
	timed, cancel := c.timed()
	defer cancel()
	ctx, stop := context.WithCancel(timed)
	defer stop()
	return demo.Show(ctx, cluster, l, func(key string) {
		if url := "http://" + l.Addr().String() + "/"; c.wantsJSON() {
			_ = c.printJSON(map[string]string{"event": "ready", "http": l.Addr().String(), "url": url})
		} else {
			c.printf("ready: open %s\n%v, under shifting demand. Try a search for %s. Ctrl-C stops.\n", url, cluster, key)
		}
		_ = c.out.Flush() // The page is served even if nobody reads this.
		if duration > 0 {
			time.AfterFunc(duration, stop)
		}
	})
}
