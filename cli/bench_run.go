package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"

	"github.com/pogokv/pogokv/bench"
	"github.com/pogokv/pogokv/bench/load"
	"github.com/pogokv/pogokv/cli/internal/report"
	"github.com/pogokv/pogokv/kv"
)

func benchRunCommand() command {
	return command{
		name:    "run",
		summary: "run a YCSB workload",
		about: "A is 50% gets and 50% puts, B 95% gets, C all gets and W all puts. D reads the newest\n" +
			"keys and E scans, each with 5% inserts. F is 50% gets and 50% a get and then a put.\n" +
			"S is all scans, of 1 to 100 keys. T is all transfers: transactions that change two keys.\n\n" +
			"Zipfian demand favours the same keys at every node, and uniform none. Regional gives\n" +
			"each node, or each of the --regions, its own keys for --locality percent of its calls.\n" +
			"Sun moves those on at each --shift.\n\n" +
			"Every write is synced. Clients share one TCP connection to each node. With --addr the\n" +
			"run keeps to a new prefix, and deletes its keys afterwards. KV_ADDR is not used.",
		examples: []string{
			"kv bench run --workload B --clients 64",
			"kv bench run --nodes 5 --rtt 20ms --demand sun --rate 2000 --duration 30s --report sun.html",
			"kv bench run --regions 3 --survive zone --rtt 100ms --demand regional --keys 900 --warmup 30s",
			"kv bench run --addr db1:7400,db2:7400,db3:7400 --token-file bench.token",
		},
		flags: experimentFlags(bench.Cluster{Nodes: 3},
			&urfave.StringFlag{Name: "workload", Value: "A", Usage: "run the workload `A|B|C|D|E|F|S|T|W`"},
			&urfave.StringFlag{Name: "demand", Value: string(load.Zipfian), Usage: "choose keys by `zipfian|uniform|regional|sun`"},
			countFlag("clients", load.DefaultClients, "run `N` clients at once, spread over the nodes"),
			countFlag("keys", load.DefaultKeys, "store `N` keys of 24 bytes"),
			&urfave.StringFlag{Name: "value-size", Value: strconv.Itoa(load.DefaultValueSize), Usage: "write values of `BYTES`, or of a range such as 100-4096"},
			&urfave.DurationFlag{Name: "duration", Value: load.DefaultDuration, Usage: "measure for `DURATION`"},
			&urfave.DurationFlag{Name: "warmup", Value: 2 * time.Second, Usage: "first run unmeasured for `DURATION`"},
			&urfave.IntFlag{Name: "rate", Base: 10, DefaultText: "as many as possible", Usage: "make `N` calls a second, each timed from when it was due"},
			&urfave.DurationFlag{Name: "shift", DefaultText: "a third of --duration", Usage: "move the sun on each `DURATION`"},
			&urfave.Uint64Flag{Name: "seed", Base: 10, Usage: "draw keys from the seed `N`"},
			boolFlag("embedded", "call the nodes in this process, not over TCP"),
			boolFlag("direct", "send gets and small puts straight to the nodes that keep their keys"),
			placementFlag("on"), regionsFlag(), surviveFlag(),
			countFlag("locality", load.DefaultLocality, "keep `PERCENT` of regional and sun demand in its own region"),
			listFlag("addr", "load the running cluster at `HOST:PORT,...` instead"),
			&urfave.StringFlag{Name: "token-file", Usage: "with --addr, read a token from `FILE`"},
			secretFlag(),
			&urfave.StringFlag{Name: "report", Usage: "write a page with charts to `FILE`"},
			&urfave.StringFlag{Name: "cpuprofile", Usage: "write a Go profile of this process under load to `FILE`"},
		),
		run: (*call).benchRun,
	}
}

func (c *call) loadOptions() (load.Options, error) {
	f := c.flags
	o := load.Options{
		Workload: f.String("workload"), Demand: load.Demand(f.String("demand")),
		Keys: f.Int("keys"), Clients: f.Int("clients"), Rate: f.Int("rate"), Seed: f.Uint64("seed"),
		WarmUp: f.Duration("warmup"), Duration: f.Duration("duration"), Shift: f.Duration("shift"),
		Timeline: f.IsSet("report"), Locality: f.Int("locality"),
	}
	least, most, ranged := strings.Cut(f.String("value-size"), "-")
	if !ranged {
		most = least
	}
	var bad [2]error
	o.ValueSize, bad[0] = strconv.Atoi(least)
	o.ValueSizeMax, bad[1] = strconv.Atoi(most)
	if errors.Join(bad[:]...) != nil || o.ValueSize == 0 || o.ValueSizeMax == 0 {
		return o, usage(fmt.Sprintf("--value-size is a number of bytes from 1 up, or a range such as 100-4096, not %.40q", f.String("value-size")))
	}
	if err := o.Complete(); err != nil {
		return o, badInput(err)
	}
	if f.Bool("direct") && (f.Bool("embedded") || o.Demand == load.Regional || o.Demand == load.Sun) {
		return o, usage("--direct is one client of all nodes, and does not go with --embedded or with regional or sun demand")
	}
	return o, c.refuseZero("keys", "clients", "duration", "shift", "locality")
}

func (c *call) benchRun() error {
	options, err := c.loadOptions()
	if err != nil {
		return err
	}
	where, run, err := c.benchTarget()
	if err != nil {
		return err
	}
	// A file that cannot be written should be found before a long run.
	for _, flag := range []string{"report", "cpuprofile"} {
		if c.flags.IsSet(flag) {
			if err := checkWritable(c.flags.String(flag)); err != nil {
				return badInput(fmt.Errorf("--%s: %w", flag, err))
			}
		}
	}
	job := bench.Job{Load: options, Direct: c.flags.Bool("direct")}
	var profile, page bytes.Buffer
	if c.flags.IsSet("cpuprofile") {
		job.CPUProfile = &profile
	}
	var result load.Result
	err = c.experiment(func(ctx context.Context, progress func(string)) (err error) {
		job.Load.Progress = progress
		result, err = run(ctx, job)
		return err
	})
	if err != nil {
		return err
	}
	title := fmt.Sprintf("Workload %s, %s demand, %s keys, %d clients, %s",
		options.Workload, options.Demand, load.Thousands(float64(options.Keys)), options.Clients, where)
	err = c.printResult(title, result)
	if c.flags.IsSet("report") {
		err = errors.Join(err, report.Write(&page, title, options, result), os.WriteFile(c.flags.String("report"), page.Bytes(), 0o666))
	}
	if job.CPUProfile != nil {
		err = errors.Join(err, os.WriteFile(c.flags.String("cpuprofile"), profile.Bytes(), 0o666))
	}
	return err
}

// benchTarget describes the cluster to load, and returns how to run a job there.
func (c *call) benchTarget() (string, func(context.Context, bench.Job) (load.Result, error), error) {
	where := "over TCP to "
	if c.flags.Bool("direct") {
		where = "over TCP to the keepers among "
	}
	if !c.flags.IsSet("addr") {
		cluster, err := c.temporaryCluster()
		embedded := c.flags.Bool("embedded")
		if embedded {
			where = "embedded in "
		}
		return where + cluster.String(), func(ctx context.Context, job bench.Job) (load.Result, error) {
			return job.Run(ctx, cluster, embedded)
		}, err
	}
	for _, name := range []string{"nodes", "rtt", "placement", "embedded", "regions", "survive"} {
		if c.flags.IsSet(name) {
			return "", nil, usage("--" + name + " is for a temporary cluster, and does not go with --addr")
		}
	}
	t, err := c.target()
	return where + strings.Join(t.addrs, ", "), func(ctx context.Context, job bench.Job) (load.Result, error) {
		var clients []*kv.DB
		for _, config := range bench.Dialling(t.addrs, job.Direct) {
			db, err := c.dial(ctx, config)
			if err != nil {
				return load.Result{}, err
			}
			defer db.Close()
			clients = append(clients, db)
		}
		return job.RunOn(ctx, clients)
	}, err
}

// checkWritable leaves the file as it is, or absent.
func checkWritable(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err == nil {
		return cmp.Or(f.Close(), os.Remove(path))
	}
	if errors.Is(err, os.ErrExist) {
		if f, err = os.OpenFile(path, os.O_WRONLY, 0); err == nil {
			return f.Close()
		}
	}
	return err
}
