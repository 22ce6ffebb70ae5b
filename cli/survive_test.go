package cli_test

import (
	"strings"
	"testing"

	"github.com/pogokv/pogokv/bench/load"
	"github.com/pogokv/pogokv/kv"
)

func TestSurviveShowsAndSetsTheGoalAndSaysWhetherItIsMet(t *testing.T) {
	u := newUser(t)
	addr := u.serve("--dir", "a", "--zone", "eu/a").field("addr")
	u.serve("--dir", "b", "--zone", "eu/b", "--join", addr)
	u.serve("--dir", "c", "--zone", "eu/c", "--join", addr)
	u = u.with("KV_ADDR=" + addr)
	u.prints("region\n", "survive")
	u.fails(2, "zone or region", "survive", "node")
	u.ok("floor", "3")
	u.prints(`{"goal":"zone","survives":"zone","misplaced":0}`+"\n", "survive", "zone", "--json")
	u.prints("zone\n", "survive")
	if s := decode[kv.Status](u, "status"); s.Goal != kv.SurviveZone || s.Nodes[0].Region != "eu" {
		t.Errorf("the status is %+v", s)
	}
	if out := u.start("survive", "region").exits(0).stderr.String(); !strings.Contains(out, "not met") || !strings.Contains(out, "Losing region eu") {
		t.Errorf("in one region, it says: %s", out)
	}
}

func TestBenchRunDealsNodesToRegions(t *testing.T) {
	u, _ := newBenchUser(t)
	r := decode[load.Result](u, "bench", "run", "--regions", "2", "--survive", "zone", "--rtt", "20ms", "--demand", "regional",
		"--workload", "W", "--keys", "20", "--rate", "100", "--warmup", "0", "--duration", "2s")
	if r.Ops == 0 || r.Errors > 0 || r.Moves == 0 {
		t.Errorf("the run gave %+v", r)
	}
}
