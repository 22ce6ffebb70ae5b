package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"

	urfave "github.com/urfave/cli/v2"

	"github.com/pogokv/pogokv/cli/internal/screen"
	"github.com/pogokv/pogokv/cli/internal/share"
	"github.com/pogokv/pogokv/kv"
)

const defaultListen = "127.0.0.1:7400"

func serveCommand() command {
	variable := func(name string) []string {
		return []string{"KV_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))}
	}
	text := func(name, usage, otherwise string) urfave.Flag {
		return &urfave.StringFlag{Name: name, Usage: usage, DefaultText: otherwise, EnvVars: variable(name)}
	}
	number := func(name, usage, otherwise string) urfave.Flag {
		return &urfave.IntFlag{Name: name, Base: 10, Usage: usage, DefaultText: otherwise, EnvVars: variable(name)}
	}
	duration := func(name, usage, otherwise string) urfave.Flag {
		return &urfave.DurationFlag{Name: name, Usage: usage, DefaultText: otherwise, EnvVars: variable(name)}
	}
	insecure := boolFlag("insecure", "listen beyond loopback with no secret or certificate")
	insecure.EnvVars = variable("insecure")
	return command{
		name: "serve", group: groupCluster,
		summary: "run a node",
		about: "A line that begins with \"ready\" is printed once the node serves and another may be\n" +
			"stopped. It gives the addresses, so port 0 can be used. SIGINT or SIGTERM hands the\n" +
			"node's work over and stops it. All nodes of a cluster can share one --join list.\n" +
			"--floor, --nests and --lease count only when a cluster is founded.",
		examples: []string{
			"kv serve --dir data --redis 127.0.0.1:6379 --http 127.0.0.1:8080",
			"kv serve --dir b --name b --listen 127.0.0.1:7401 --join 127.0.0.1:7400",
			"kv serve --listen db1:7400 --join db1:7400,db2:7400,db3:7400 --secret-file cluster.secret",
		},
		flags: []urfave.Flag{
			dirFlag(),
			text("name", "call this node `NAME`", ""),
			text("listen", "listen for peers and clients at `HOST:PORT`", defaultListen),
			text("advertise", "tell peers to reach this node at `HOST:PORT`", ""),
			listFlag("join", "join or found the cluster at `HOST:PORT,...`", variable("join")...),
			number("expect", "found a cluster only once `N` empty nodes are up; needed if one name in --join stands for them all", ""),
			text("zone", "spread replicas away from nodes of the same `ZONE`, which may be written REGION/ZONE", ""),
			number("floor", "keep each cell on at least `N` members", "3"),
			number("nests", "begin with the keys split over `N` Raft groups; more are made as members join", ""),
			duration("lease", "let a node answer reads unasked for `DURATION`", "1s"),
			duration("replace-after", "rebuild a member's replicas once it is silent for `DURATION`", "30s"),
			text("max-memory", "keep the node within `SIZE` of memory, such as 512MiB or 4GiB", "1GiB"),
			number("max-cells", "hold at most `N` cells on demand", "250000"),
			duration("half-life", "forget half of all demand each `DURATION`", "30m"),
			text("placement", "copy and move cells by demand: `on|off`", "on"),
			text("redis", "serve the Redis protocol at `HOST:PORT`", ""),
			text("http", "serve HTTP, metrics and the live page at `HOST:PORT`", ""),
			secretFlag(),
			text("tls-cert", "serve Redis and HTTP with the certificate in `FILE`", ""),
			text("tls-key", "the certificate's key is in `FILE`", ""),
			insecure,
			text("log-level", "log from `LEVEL` up: debug, info, warn or error", "info"),
			text("log-format", "write the log as `text|json`", "text"),
			duration("slow-call", "log calls that take `DURATION` or longer", "1s"),
			jsonFlag(),
			limitFlag("give up if not ready after `DURATION`"),
		},
		run: (*call).serve,
	}
}

func (c *call) nodeConfig() (kv.Config, error) {
	f := c.flags
	config := kv.Config{
		Name: f.String("name"), Zone: f.String("zone"),
		Listen: cmp.Or(f.String("listen"), defaultListen), Advertise: f.String("advertise"),
		Expect: f.Int("expect"), Floor: f.Int("floor"), Nests: f.Int("nests"), MaxCells: f.Int("max-cells"),
		Lease: f.Duration("lease"), ReplaceAfter: f.Duration("replace-after"), HalfLife: f.Duration("half-life"),
		Insecure: f.Bool("insecure"), SlowCall: f.Duration("slow-call"),
	}
	err := c.refuseZero("slow-call", "expect", "floor", "nests", "max-cells", "lease", "replace-after", "half-life")
	if err != nil {
		return config, err
	}
	if config.DisablePlacement, err = c.placementOff(); err != nil {
		return config, err
	}
	if config.MaxMemory, err = parseMemory(cmp.Or(f.String("max-memory"), "1GiB")); err != nil {
		return config, err
	}
	if config.Logger, err = c.logger(); err != nil {
		return config, err
	}
	for _, name := range []string{"listen", "advertise", "redis", "http"} {
		if addr := f.String(name); addr != "" && checkAddr(addr) != nil {
			return config, fmt.Errorf("--%s: %w", name, checkAddr(addr))
		}
	}
	t, err := c.directory()
	if config.Dir = t.dir; err != nil {
		return config, err
	}
	if config.Join, err = splitAddrs(c.list("join")); err != nil {
		return config, fmt.Errorf("--join: %w", err)
	}
	config.Secret, err = c.secret()
	return config, err
}

func (c *call) serve() error {
	// Log rotation and renewal hooks send SIGHUP to ask for a reload, which a node never needs.
	signal.Ignore(syscall.SIGHUP)
	if os.Getenv("GOGC") == "" {
		// A node's heap is small and bounded, and its requests make much garbage.
		debug.SetGCPercent(200)
	}
	config, err := c.nodeConfig()
	if err != nil {
		return err
	}
	limitRuntime(config.MaxMemory)
	ends, err := c.frontEnds(config)
	if err != nil {
		return err
	}
	// A port in use should be found before the node has joined a cluster.
	for _, end := range ends {
		if end.listener, err = new(net.ListenConfig).Listen(c.ctx, "tcp", c.flags.String(end.name)); err != nil {
			return fmt.Errorf("--%s: %w", end.name, err)
		}
		defer end.listener.Close()
	}

	// ctx ends at a signal, or with the error of a front end that has stopped.
	ctx, stop := context.WithCancelCause(c.ctx)
	var running sync.WaitGroup
	for _, end := range ends {
		end.opened = make(chan *kv.DB)
		running.Go(func() { stop(end.failure(cmp.Or(end.serve(ctx, end.opened, end.listener), net.ErrClosed))) })
	}
	owner, err := c.openNode(ctx, config)
	if err == nil {
		err = c.runNode(ctx, owner.DB, config, ends)
	}
	stop(nil)
	running.Wait()
	if owner != nil {
		return cmp.Or(err, owner.Close())
	}
	if c.ctx.Err() != nil {
		return nil
	}
	return err
}

// openNode waits for the node to open, for as long as ctx and --timeout allow.
func (c *call) openNode(ctx context.Context, config kv.Config) (*share.Owner, error) {
	starting, cancel := c.timed()
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	owner, err := share.Serve(starting, config)
	switch {
	case err == nil:
		return owner, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, &exitError{err, exitFailed, "Stop the program that has this port, or give another with --listen."}
	case errors.Is(err, kv.ErrInvalid) && strings.Contains(err.Error(), "insecure"):
		return nil, &exitError{err, exitUsage, "Give --secret-file (\"kv secret\" makes one), or --insecure."}
	}
	return nil, err
}

// runNode hands the node to its front ends, and waits until ctx ends or the node
// stops. It returns the cause, or nil for a signal.
func (c *call) runNode(ctx context.Context, db *kv.DB, config kv.Config, ends []*frontEnd) error {
	for _, end := range ends {
		if err := end.check(db, end.listener.Addr()); err != nil {
			return end.failure(err)
		}
	}
	for _, end := range ends {
		select {
		case end.opened <- db:
		case <-ctx.Done():
		}
	}
	if !db.Secured() {
		config.Logger.Warn("this node has no secret, so every user of this machine, and anyone else who can reach its ports, " +
			"can read and change all data; to prevent that, give --secret-file")
	}
	err := c.printReady(ctx, db, ends, config.Logger)
	if err == nil {
		notifySystemd(ctx, config.Logger)
		select {
		case <-ctx.Done():
		case <-db.Done():
		}
	}
	if err := db.Err(); err != nil {
		return &exitError{error: fmt.Errorf("the node has stopped: %w", err), code: exitFailed}
	}
	if c.ctx.Err() != nil {
		return nil
	}
	return cmp.Or(context.Cause(ctx), err)
}

func (c *call) printReady(ctx context.Context, db *kv.DB, ends []*frontEnd, log *slog.Logger) error {
	name := c.flags.String("name")
	if name == "" {
		status, err := db.Status(ctx)
		if err != nil {
			return err
		}
		name = status.Self
	}
	fields := map[string]string{"event": "ready", "name": name, "addr": db.Addr()}
	line := fmt.Sprintf("ready name=%s addr=%s", screen.Quote(name), db.Addr())
	for _, end := range ends {
		fields[end.name] = end.listener.Addr().String()
		line += fmt.Sprintf(" %s=%s", end.name, fields[end.name])
	}
	if c.wantsJSON() {
		_ = c.printJSON(fields)
	} else {
		c.printf("%s\n", line)
	}
	if err := c.out.Flush(); err != nil {
		log.Warn("the node is serving, but cannot print its ready line", "cause", err)
		c.out.Reset(io.Discard)
	}
	return nil
}
