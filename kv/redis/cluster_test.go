package redis

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
)

func startAll(t *testing.T, cluster *kvtest.Cluster) (ports []port) {
	for i := range cluster.Len() {
		ports = append(ports, start(t, cluster.DB(i), Options{}))
	}
	return ports
}

// patient never sends a command twice, however busy the machine is.
func (p port) patient(t *testing.T) *goredis.Client {
	return p.goRedis(t, goredis.Options{MaxRetries: -1, ReadTimeout: patience, DialTimeout: patience})
}

func TestACluster(t *testing.T) {
	t.Parallel()
	cluster := kvtest.New(t, kvtest.Options{Nodes: 3})
	ports := startAll(t, cluster)
	ctx := t.Context()

	t.Run("answers for any key through any node or client", func(t *testing.T) {
		thin, err := kv.Dial(ctx, kv.DialConfig{Addrs: cluster.Addrs()})
		must(t, err)
		t.Cleanup(func() { must(t, thin.Close()) })
		var rawClients []*rawClient
		for _, p := range append(slices.Clone(ports), start(t, thin, Options{})) {
			rawClients = append(rawClients, p.dial(t))
		}
		for i := range 40 {
			rawClients[i%len(rawClients)].script(fmt.Sprintf("MSET any/%d %[1]d last %[1]d => +OK", i))
			for _, w := range rawClients {
				w.script(fmt.Sprintf("GET any/%d => $'%[1]d'", i), fmt.Sprintf("GET last => $'%d'", i))
			}
		}
	})

	t.Run("counts exactly for 64 clients without a conflict", func(t *testing.T) {
		const clients, each = 64, 20
		transactions := func() (n uint64) {
			for _, p := range ports {
				n += p.db.Stats().Transactions + p.db.Stats().Conflicts
			}
			return n
		}
		before := transactions()
		sums := make([]int64, clients*each)
		var wg sync.WaitGroup
		for c := range clients {
			client := ports[c%len(ports)].patient(t)
			wg.Go(func() {
				for i := range each {
					var err error
					if sums[c*each+i], err = client.Incr(ctx, "counter").Result(); err != nil {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
		slices.Sort(sums)
		for i, sum := range sums {
			if sum != int64(i+1) {
				t.Fatalf("reply %d in order is %d", i+1, sum)
			}
		}
		if n := transactions() - before; n != 0 {
			t.Errorf("it took %d transactions and conflicts", n)
		}
	})

	t.Run("never shows half of a transaction", func(t *testing.T) {
		keys := strings.Fields("t/a t/b t/c t/d t/e t/f")
		const rounds = 10
		var wg sync.WaitGroup
		for _, p := range ports {
			client := p.patient(t)
			wg.Go(func() {
				for range rounds {
					pipe := client.TxPipeline()
					for _, key := range keys {
						pipe.Incr(ctx, key)
					}
					if _, err := pipe.Exec(ctx); err != nil {
						t.Error(err)
					}
				}
			})
			wg.Go(func() {
				for range rounds {
					if values, err := client.MGet(ctx, keys...).Result(); err != nil || len(slices.Compact(slices.Clone(values))) != 1 {
						t.Errorf("MGET: %v, %v", values, err)
					}
				}
			})
		}
		wg.Wait()
		ports[0].dial(t).script(fmt.Sprintf("GET t/a => $'%d'", rounds*len(ports)))
	})

	t.Run("shows a pipeline its earlier writes and no later one", func(t *testing.T) {
		var lines []string
		for i := range 300 {
			key := "p/" + strconv.Itoa(i%7)
			lines = append(lines,
				fmt.Sprintf("SET %s %d => +OK", key, i), fmt.Sprintf("INCR %s => :%d", key, i+1), "SETNX "+key+" x => :0",
				fmt.Sprintf("GET %s => $'%d'", key, i+1))
			if i%10 == 0 {
				lines = append(lines, "DEL "+key+" => :1", "EXISTS "+key+" => :0")
			}
		}
		ports[1].dial(t).script(lines...)
	})
}

func TestAWriteInDoubtIsReportedAndNotRepeated(t *testing.T) {
	t.Parallel()
	cluster := kvtest.New(t, kvtest.Options{Nodes: 3})
	ctx := t.Context()
	client := start(t, cluster.DB(0), Options{}, func(l *limits) { l.pipelineBudget = time.Second }).goRedis(t, goredis.Options{})
	must(t, client.Ping(ctx).Err())

	cluster.Isolate(0)
	pipe := client.Pipeline()
	for range 64 {
		pipe.Incr(ctx, "n")
	}
	replies, _ := pipe.Exec(ctx)
	cluster.Heal()

	if pool := client.PoolStats().PipelineStats; pool.Hits+pool.Misses != 1 {
		t.Errorf("the client sent the pipeline %d times", pool.Hits+pool.Misses)
	}
	var inDoubt int64
	for _, r := range replies {
		if code, _, _ := strings.Cut(fmt.Sprint(r.Err()), " "); code == "UNKNOWNOUTCOME" {
			inDoubt++
		} else if code != "UNAVAILABLE" {
			t.Errorf("the reply was %v", r)
		}
	}
	if n, err := cluster.DB(1).Add(ctx, "n", 0); err != nil || n > inDoubt {
		t.Errorf("%d writes were in doubt, and the counter is %d, %v", inDoubt, n, err)
	}
	if inDoubt == 0 {
		t.Error("no write was in doubt")
	}
}

func TestAStoppingPortAnswersTheWriteInFlight(t *testing.T) {
	t.Parallel()
	cluster := kvtest.New(t, kvtest.Options{Nodes: 2})
	p := start(t, cluster.DB(0), Options{})
	cluster.Kill(1)

	// These replies are too long to be held back, so the first shows that the port
	// has read the whole pipeline.
	const before = 30
	w := p.dial(t)
	w.send(strings.Repeat("COMMAND\n", before) + "INCR k\n")
	w.reply()
	must(t, p.stop())
	for range before - 1 {
		w.reply()
	}
	if got := w.reply().text; !strings.HasPrefix(got, "-UNKNOWNOUTCOME ") && !strings.HasPrefix(got, "-UNAVAILABLE ") {
		t.Errorf("INCR without a majority: %s", got)
	}
	w.expectClosed()
}

func TestFailuresHaveCodesOfTheirOwn(t *testing.T) {
	t.Parallel()
	for err, want := range map[error]string{
		errors.Join(kv.ErrUnknownOutcome, kv.ErrClosed): "-UNKNOWNOUTCOME ",
		kv.ErrUnavailable: "-UNAVAILABLE ", kv.ErrClosed: "-UNAVAILABLE ", kv.ErrConflict: "-CONFLICT ",
		kv.ErrNoSpace: "-NOSPACE ", kv.ErrCorrupt: "-CORRUPT ", kv.ErrDenied: "-NOPERM ", kv.ErrTooLarge: "-ERR ",
	} {
		var c conn
		if writeError(&c.out, err); !strings.HasPrefix(string(c.out.Bytes()), want) {
			t.Errorf("got %q, want %s", c.out.Bytes(), want)
		}
	}
}
