package cli_test

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/bench"
	"github.com/pogokv/pogokv/bench/load"
	"github.com/pogokv/pogokv/bench/sim"
	"github.com/pogokv/pogokv/cli/internal/demo"
	"github.com/pogokv/pogokv/kv"
)

// newBenchUser is a user whose temporary clusters must be gone when the test ends.
func newBenchUser(t *testing.T) (u user, scratch string) {
	u, scratch = newUser(t), t.TempDir()
	t.Cleanup(func() {
		if left, _ := os.ReadDir(scratch); len(left) > 0 {
			t.Errorf("%v is left behind", left)
		}
	})
	return u.with("TMPDIR="+scratch, "TMP="+scratch), scratch
}

func TestBenchRunPrintsItsFiguresAndWritesItsFiles(t *testing.T) {
	u, _ := newBenchUser(t)
	got := decode[map[string]any](u, "bench", "run", "--workload", "C", "--keys", "50", "--rate", "300", "--warmup", "0",
		"--duration", "1s", "--report", "report.html", "--cpuprofile", "cpu.prof")
	for _, name := range []string{"ops_per_s", "mean_us", "p50_us", "p99_us", "errors", "local_reads", "moves"} {
		if _, ok := got[name].(float64); !ok {
			t.Errorf("%s is missing from %v", name, got)
		}
	}
	if got["errors"] != 0.0 || got["ops"] == 0.0 || !strings.Contains(u.read("report.html"), "<h2>Latency") || u.read("cpu.prof") == "" {
		t.Errorf("the run gave %v", got)
	}
	u.wantAbsent("data")
}

func TestBenchRunDirectReadsAtTheKeepers(t *testing.T) {
	u, _ := newBenchUser(t)
	r := decode[load.Result](u, "bench", "run", "--direct", "--placement", "off", "--workload", "C", "--keys", "200",
		"--demand", "uniform", "--rate", "300", "--warmup", "2s", "--duration", "1s")
	if r.Ops == 0 || r.Errors > 0 || r.LocalReads < 0.5 { // A third would be local otherwise.
		t.Errorf("the run gave %+v", r)
	}
}

func TestBenchRunLeavesARunningClusterAsItWas(t *testing.T) {
	u := newUser(t)
	addr := u.serve().field("addr")
	u.ok("put", "--addr", addr, "bench-mine", "kept")
	before := u.ok("scan", "--addr", addr)
	run := []string{"bench", "run", "--addr", addr, "--workload", "E", "--keys", "50", "--clients", "4", "--rate", "200", "--warmup", "0"}
	if r := decode[load.Result](u, append(run, "--duration", "500ms")...); r.Ops == 0 || r.Errors > 0 {
		t.Errorf("the run gave %+v", r)
	}
	u.prints(before, "scan", "--addr", addr)
	if runtime.GOOS == "windows" {
		return // It has no way to interrupt another process.
	}
	endless := u.start(append(run, "--duration", "1h")...)
	for end := time.Now().Add(deadline); u.ok("scan", "--addr", addr) == before; {
		if time.Now().After(end) {
			t.Fatalf("no key appears: %v", endless)
		}
	}
	_ = endless.cmd.Process.Signal(os.Interrupt)
	endless.exits(4)
	u.prints(before, "scan", "--addr", addr)
}

func TestAnInterruptRemovesTheTemporaryCluster(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no way to interrupt another process")
	}
	u, scratch := newBenchUser(t)
	for _, args := range [][]string{{"bench", "run", "--keys", "10", "--rate", "10", "--duration", "1h"}, {"demo"}} {
		p := u.start(args...)
		for end := time.Now().Add(deadline); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
			if nodes, _ := filepath.Glob(filepath.Join(scratch, "*", "n1")); len(nodes) > 0 {
				break
			}
		}
		_ = p.cmd.Process.Signal(os.Interrupt)
		if !strings.Contains(p.exits(4).stderr.String(), "interrupted") {
			t.Error(p)
		}
	}
}

func TestBenchTraceMakesEveryCallOfTheFile(t *testing.T) {
	u, _ := newBenchUser(t)
	file := u.write("trace.csv", "Client;Op;Key\r\n"+strings.Repeat("1;get;a\r\n2;get;a\r\n3;get;a\r\n", 20)+"2;put;b\r\n")
	r := decode[load.Result](u, "bench", "trace", file, "--placement=off")
	if r.Get.Ops != 60 || r.Put.Ops != 1 || r.Errors > 0 || r.LocalReads > 0.67 || r.Moves > 0 {
		t.Errorf("the replay gave %+v", r)
	}
	report := decode[sim.Report](u, "bench", "sim", "--keys", "100", "--trials", "10", "--workload", "turns", "--trace", file)
	if len(report.Rows) != 2 || report.Rows[1].Placement >= report.Rows[1].FixedHash {
		t.Errorf("the simulation gave %+v", report.Rows)
	}
}

func TestInThePapersExperimentOnlyPlacementBringsTheCells(t *testing.T) {
	u, _ := newBenchUser(t)
	p := decode[bench.Paper](u, "bench", "paper", "--nodes", "5", "--rtt", "10ms")
	if len(p.On) != 10 || len(p.Off) != 10 || !slices.ContainsFunc(p.On, func(q bench.Query) bool { return q.Copies == 4 && len(q.Ants) > 0 }) {
		t.Fatalf("the experiment gave %+v", p)
	}
	for _, q := range append(p.Off, p.On[0]) {
		if q.Micros < 10_000 {
			t.Errorf("%+v took less than a round trip", q)
		}
	}
	if last := p.Off[9]; last.Copies > 0 || len(last.Ants) > 0 {
		t.Errorf("with placement off, the node ends with %+v", last)
	}
}

func TestTheDemoTellsItsWholeStory(t *testing.T) {
	u, _ := newBenchUser(t)
	s := decode[demo.Story](u, "demo", "--nodes", "4", "--rtt", "5ms")
	if s.LocalRead == 0 || slices.Contains(s.Before.Floor, s.After.Keeper) || s.Killed != s.After.Keeper ||
		s.Verified != 200 || len(s.Repaired.Floor) != 3 || slices.Contains(s.Repaired.Floor, s.Killed) {
		t.Errorf("the story is %+v", s)
	}
}

func TestTheDemoServesTheLivePageUntilStopped(t *testing.T) {
	u, _ := newBenchUser(t)
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no way to interrupt another process")
	}
	p := u.start("demo", "--http", "127.0.0.1:0", "--nodes", "3", "--rtt", "1ms").awaits("Ctrl-C")
	reply, err := http.Get(strings.Fields(p.stdout.String())[2] + "v1/status")
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	var status kv.Status
	if err := json.NewDecoder(reply.Body).Decode(&status); err != nil || len(status.Nodes) != 3 || status.Nodes[0].Cells == 0 {
		t.Errorf("the status is %+v, and the error %v", status, err)
	}
	p.stop()
}

func TestBenchAndDemoRefuseBadInputBeforeTheyStart(t *testing.T) {
	u, _ := newBenchUser(t)
	u.write("bad.csv", "client,op,key\n1,del,k\n")
	for args, cause := range map[string]string{
		"bench run --workload G":                  "unknown workload",
		"bench run --survive planet":              "zone or region",
		"bench run --regions 4 --nodes 3":         "number of regions",
		"bench run --locality 101":                "locality",
		"bench run --demand moon":                 "unknown demand",
		"bench run --direct --demand sun":         "one client of all nodes",
		"bench run --clients 0":                   "--clients must be more than zero",
		"bench run --nodes 1000":                  "from 1 to 32",
		"bench run --value-size 9-3":              "largest value size",
		"bench run --placement maybe":             "on or off",
		"bench run --report absent/r.html":        "--report",
		"bench run --addr 127.0.0.1:0 --rtt 10ms": "does not go with --addr",
		"bench trace bad.csv":                     `line 2: the op "del"`,
		"bench trace absent.csv":                  "absent.csv",
		"bench paper --nodes 3":                   "at least 4 nodes",
		"bench sim --nodes 101":                   "from 2 to 100",
		"demo --duration 1s":                      "goes with --http",
		"demo --http :0":                          "only on loopback",
	} {
		u.fails(2, cause, strings.Fields(args)...)
	}
}
