// Command peers measures PogoKV side by side with etcd, NATS KV, Valkey or Redis,
// Dragonboat, bbolt, Pebble and Badger. From the top of the repository:
//
//	go run -C bench/peers . -scenario throughput
//
// It builds the servers, runs them as separate processes on loopback, and drives
// each through its own Go client with the generator in bench/load. The stores take
// turns, round after round. Each turn starts new servers on empty directories and
// ends them, so no store runs while another is measured.
//
// It is a module of its own, to keep the peers out of PogoKV's dependencies.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/pogokv/pogokv/bench/load"
)

// settings are the flags.
type settings struct {
	scenarios                       []scenario
	workloads                       []string
	stores                          []string
	load                            load.Options
	rounds                          int
	settle                          time.Duration
	rtt                             time.Duration
	manyKeys                        int
	requests                        int
	kv, svg                         string
	json                            bool
	markdown                        bool
	rows                            []string
	before, profiles                string
	importKeys, largeKeys, cacheMiB int
}

func main() {
	s, err := parse(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "peers:", err)
		os.Exit(2)
	}
	signal.Ignore(syscall.SIGPIPE) // Dying of a closed pipe would leave servers running.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := run(ctx, s, os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "peers:", cmp.Or(context.Cause(ctx), err))
		os.Exit(1)
	}
}

func parse(args []string, help io.Writer) (settings, error) {
	var s settings
	f := flag.NewFlagSet("peers", flag.ContinueOnError)
	names := f.String("scenario", "throughput", "the scenarios to run, separated by commas, or all")
	workloads := f.String("workloads", "", "the workloads of throughput and visitors (default A,B,C,W), uniform (default A) and nests (default A,B,W)")
	stores := f.String("stores", strings.Join(storeNames, ","), "the stores that may take part")
	f.IntVar(&s.rounds, "rounds", 3, "how many turns each store gets")
	f.DurationVar(&s.load.Duration, "duration", 5*time.Second, "how long a turn is measured")
	f.DurationVar(&s.load.WarmUp, "warmup", 2*time.Second, "how long it runs before that")
	f.IntVar(&s.load.Keys, "keys", load.DefaultKeys, "the number of keys")
	f.IntVar(&s.load.Clients, "clients", load.DefaultClients, "the number of clients")
	f.IntVar(&s.load.ValueSize, "value-size", load.DefaultValueSize, "the bytes in a value")
	f.DurationVar(&s.settle, "settle", time.Minute, "the warm-up of regional and regions")
	f.DurationVar(&s.rtt, "rtt", 100*time.Millisecond, "the round trip between the nodes of regional, and the regions of regions")
	f.IntVar(&s.manyKeys, "many-keys", 5_000_000, "the keys of scale, which are compared with a tenth as many")
	f.IntVar(&s.requests, "requests", 500_000, "the requests of each redis-benchmark test")
	f.StringVar(&s.kv, "kv", "", "use this kv program instead of building one")
	f.StringVar(&s.svg, "svg", "", "write a bar chart of throughput to this file")
	f.BoolVar(&s.json, "json", false, "print a JSON object for each scenario")
	f.BoolVar(&s.markdown, "markdown", false, "print the tables as Markdown")
	rows := f.String("rows", "", "the rows of overview, from "+strings.Join(rowNames(), ",")+" (default all)")
	f.StringVar(&s.before, "before", "", "in overview, also measure this earlier kv program")
	f.StringVar(&s.profiles, "cpuprofile", "", "in overview and large, write CPU profiles of PogoKV to this directory")
	f.IntVar(&s.importKeys, "import-keys", 3_000_000, "the keys of overview's import, which are compared with a tenth as many")
	f.IntVar(&s.largeKeys, "large-keys", 10_000_000, "the keys of large")
	f.IntVar(&s.cacheMiB, "cache-mib", 512, "the MiB of page cache that each node's file may have in large")
	f.SetOutput(io.Discard)
	if err := f.Parse(args); errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(help, "Usage: go run -C bench/peers . [flags]\nRun that way, relative paths start at bench/peers.\n\nScenarios:")
		for _, sc := range scenarios {
			fmt.Fprintf(help, "  %-12s %s\n", sc.name, sc.summary)
		}
		fmt.Fprintln(help, "\nFlags:")
		f.SetOutput(help)
		f.PrintDefaults()
		return s, err
	} else if err != nil {
		return s, fmt.Errorf("%w; -help lists the flags", err)
	}
	s.workloads, s.stores, s.rows = split(strings.ToUpper(*workloads)), split(*stores), split(strings.ToLower(*rows))
	return s, s.check(split(*names), f.Args())
}

func split(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }

// check also looks up the scenarios.
func (s *settings) check(names, surplus []string) error {
	errs := []error{
		s.load.Complete(), load.Within("-rounds", s.rounds, 1, 100), load.Within("-settle", s.settle, 0, time.Hour),
		load.Within("-rtt", s.rtt, time.Millisecond, 200*time.Millisecond),
		load.Within("-many-keys", s.manyKeys, 10, load.MaxKeys), load.Within("-requests", s.requests, 100, 1<<30),
		load.Within("-import-keys", s.importKeys, 10, load.MaxKeys), load.Within("-large-keys", s.largeKeys, 1000, load.MaxKeys),
		load.Within("-cache-mib", s.cacheMiB, 0, 1<<20),
	}
	among := func(what string, given, known []string) {
		for _, name := range given {
			if !slices.Contains(known, name) {
				errs = append(errs, fmt.Errorf("unknown %s %q; choose from %s", what, name, strings.Join(known, ", ")))
			}
		}
	}
	known := []string{"all"}
	for _, sc := range scenarios {
		if known = append(known, sc.name); slices.Contains(names, sc.name) || slices.Contains(names, "all") {
			s.scenarios = append(s.scenarios, sc)
		}
	}
	among("scenario", names, known)
	among("store", s.stores, storeNames)
	among("row", s.rows, rowNames())
	among("workload", s.workloads, []string{"A", "B", "C", "D", "F", "W"})
	if len(surplus) > 0 || len(names) == 0 || !slices.Contains(s.stores, "pogokv") {
		errs = append(errs, errors.New("name the scenarios with -scenario, and keep pogokv among the -stores"))
	}
	if s.profiles != "" && s.kv != "" {
		errs = append(errs, errors.New("-cpuprofile builds its own kv program, and does not go with -kv"))
	}
	if s.svg != "" && (len(s.scenarios) == 0 || s.scenarios[0].name != "throughput") {
		errs = append(errs, errors.New("-svg needs the scenario throughput"))
	}
	return errors.Join(errs...)
}

func run(ctx context.Context, s settings, out, log io.Writer) (err error) {
	l := &lab{settings: s, log: log, built: map[string]string{}}
	if l.dir, err = os.MkdirTemp("", "pogokv-peers-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(l.dir)) }()
	machine := fmt.Sprintf("%s/%s, %d cores, %s", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	for _, sc := range s.scenarios {
		p, err := sc.plan(l)
		if err != nil {
			return fmt.Errorf("%s: %w", sc.name, err)
		}
		t := table{Scenario: sc.name, Title: p.title, Machine: machine, Rounds: s.rounds, Notes: p.notes}
		if t.Rows, err = l.compete(ctx, s.rounds, p.contests); err != nil {
			return fmt.Errorf("%s: %w", sc.name, err)
		}
		once, err := l.compete(ctx, 1, p.once)
		if err != nil {
			return fmt.Errorf("%s: %w", sc.name, err)
		}
		if t.Rows = append(t.Rows, once...); len(p.contests) == 0 {
			t.Rounds = 1
		}
		if s.json {
			err = json.NewEncoder(out).Encode(t)
		} else if s.markdown {
			err = t.writeMarkdown(out)
		} else {
			err = t.writeText(out)
		}
		if err == nil && s.svg != "" && sc.name == "throughput" {
			err = os.WriteFile(s.svg, t.chart(), 0o666)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
