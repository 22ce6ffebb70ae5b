package chaos

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/pogokv/pogokv/bench/chaos/internal/fleet"
	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

// A trio is three processes with the default settings, and no proxy.
type trio struct {
	*testing.B
	ctx   context.Context
	nodes []*fleet.Node
}

func newTrio(b *testing.B) *trio {
	ctx, cancel := context.WithTimeout(b.Context(), 10*time.Minute)
	b.Cleanup(cancel)
	t, dir := &trio{B: b, ctx: ctx}, b.TempDir()
	binary := filepath.Join(dir, "kv.exe")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, "../../cli/kv").CombinedOutput(); err != nil {
		b.Fatalf("building kv: %v\n%s", err, out)
	}
	f, err := fleet.New(fleet.Options{Binary: binary, Dir: dir, Flags: []string{"--nests", "3"}}) // So each node keeps keys.
	t.must(err)
	b.Cleanup(f.Close)
	for range 3 {
		n, err := f.Add()
		t.must(err)
		t.nodes = append(t.nodes, n)
	}
	t.start(t.nodes...)
	return t
}

func (t *trio) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (t *trio) start(nodes ...*fleet.Node) {
	for _, n := range nodes {
		t.must(n.Start(t.nodes))
	}
	for _, n := range nodes {
		t.must(n.Ready(t.ctx))
	}
}

// dial returns a client that begins with node i.
func (t *trio) dial(i int) *kv.DB {
	var addrs []string
	for j := range t.nodes {
		addrs = append(addrs, t.nodes[(i+j)%len(t.nodes)].Listen)
	}
	db, err := kv.Dial(t.ctx, kv.DialConfig{Addrs: addrs})
	t.must(err)
	t.Cleanup(func() { db.Close() })
	return db
}

// insist puts key until that is acknowledged, and returns how many tries failed.
func insist(ctx context.Context, db *kv.DB, key string) (failures int, err error) {
	for ; ; failures++ {
		if _, err := db.Put(ctx, key, []byte(key)); err == nil || !workload.Sleep(ctx, time.Millisecond) {
			return failures, err
		}
	}
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// BenchmarkKillKeeper kills a node ten times. It reports how long it takes until
// all the nests that it kept have taken a write, and the longest time between two
// reads of the other nests' keys.
func BenchmarkKillKeeper(b *testing.B) {
	t := newTrio(b)
	var outages []time.Duration
	var pause time.Duration
	for b.Loop() {
		for i := range 10 {
			victim, db := t.nodes[i%3], t.dial(i+1)
			outage, longest := t.killKeeper(victim, db)
			outages, pause = append(outages, outage), max(pause, longest)
			t.start(victim)
		}
	}
	slices.Sort(outages)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(milliseconds(outages[len(outages)/2]+outages[(len(outages)-1)/2])/2, "median-failover-ms")
	b.ReportMetric(milliseconds(slices.Max(outages)), "worst-failover-ms")
	b.ReportMetric(milliseconds(pause), "longest-read-pause-ms")
}

// sortKeys returns a key of each nest that victim keeps, and one of each other
// nest, once the keepers are spread evenly and so stay where they are.
func (t *trio) sortKeys(victim *fleet.Node, db *kv.DB) (kept, others []string) {
	var nests int
	t.must(workload.Eventually(t.ctx, "spread", func(ctx context.Context) error {
		status, err := db.Status(ctx)
		nests = status.Nests
		for _, n := range status.Nodes {
			if n.Keeps < nests/3 || n.Keeps > (nests+2)/3 {
				return fmt.Errorf("%s keeps %d of %d nests", n.Name, n.Keeps, nests)
			}
		}
		return err
	}))
	seen, prefix := map[int]bool{}, time.Now().Format(time.RFC3339Nano)
	for i := 0; len(seen) < nests; i++ {
		key := prefix + strconv.Itoa(i)
		_, err := insist(t.ctx, db, key)
		t.must(err)
		where, err := db.Where(t.ctx, key)
		t.must(err)
		switch {
		case seen[where.Nest]:
		case where.Keeper == victim.Name:
			kept = append(kept, key)
		default:
			others = append(others, key)
		}
		seen[where.Nest] = true
	}
	return kept, others
}

func (t *trio) killKeeper(victim *fleet.Node, db *kv.DB) (outage, pause time.Duration) {
	kept, others := t.sortKeys(victim, db)
	reader := workload.NewGroup(t.ctx)
	reader.Go(func() {
		for i, last := 0, time.Now(); reader.Ctx.Err() == nil; i++ {
			if _, err := db.Get(t.ctx, others[i%len(others)]); err != nil {
				t.Error(err)
				return
			}
			pause, last = max(pause, time.Since(last)), time.Now()
		}
	})
	workload.Sleep(t.ctx, 200*time.Millisecond)
	killed := time.Now()
	victim.Kill()
	var writing sync.WaitGroup
	for _, key := range kept {
		writing.Go(func() {
			if _, err := insist(t.ctx, db, key); err != nil {
				t.Error(err)
			}
		})
	}
	writing.Wait()
	outage = time.Since(killed)
	reader.Stop()
	return outage, pause
}

// BenchmarkRollingRestart stops and starts each node in turn, for five rounds,
// under six writers. It reports the longest that a write took, retries included,
// and fails if any acknowledged write cannot be read through every node.
func BenchmarkRollingRestart(b *testing.B) {
	t := newTrio(b)
	var (
		mu       sync.Mutex
		written  []string
		failures int
		worst    time.Duration
	)
	writing := workload.NewGroup(t.ctx)
	defer writing.Stop()
	for w := range 6 {
		db := t.dial(w)
		writing.Go(func() {
			for i := 0; writing.Ctx.Err() == nil; i++ {
				key, began := fmt.Sprintf("%d/%d", w, i), time.Now()
				failed, err := insist(t.ctx, db, key)
				mu.Lock()
				if failures, worst = failures+failed, max(worst, time.Since(began)); err == nil {
					written = append(written, key)
				}
				mu.Unlock()
			}
		})
	}
	for b.Loop() {
		for _, n := range slices.Repeat(t.nodes, 5) {
			t.must(n.Stop(t.ctx))
			t.start(n)
		}
	}
	writing.Stop()
	for i, n := range t.nodes {
		cells, err := t.dial(i).GetMany(t.ctx, written)
		t.must(err)
		for j, cell := range cells {
			if string(cell.Value) != written[j] {
				b.Fatalf("%s has %q at %s", n.Name, cell.Value, written[j])
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(milliseconds(worst), "worst-write-ms")
	b.ReportMetric(float64(len(written)), "writes")
	b.ReportMetric(float64(failures), "retries")
}
