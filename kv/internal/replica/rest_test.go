package replica

import (
	"os"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/base/hooks"
	"github.com/pogokv/pogokv/kv/internal/disk/wal"
)

// A load is what a node and its machine do in each survey.
type load struct {
	survey
	cores, idle float64
}

// rests returns the verdicts of so many surveys, and how often the cores were asked for.
func (p *pacing) rests(l load, surveys int) (verdicts string, asked int) {
	for range surveys {
		reads, cores := p.reads+l.reads, p.cores
		cores.all += time.Duration(l.cores * float64(surveyLength))
		cores.idle += time.Duration(l.idle * float64(surveyLength))
		p.survey = survey{entries: l.entries, batches: l.batches}
		for range surveyTicks {
			p.tick(func() uint64 { return reads }, func() coreTime { asked++; return cores })
		}
		verdicts += map[bool]string{true: "R", false: "-"}[p.wanted]
	}
	return verdicts, asked
}

func TestLogRestsOnlyForReadsThatLackACore(t *testing.T) {
	mostlyReads := survey{reads: 9000, entries: 1500, batches: 400}
	for name, c := range map[string]struct {
		load     load
		verdicts string
		asked    int
	}{
		"busy cores":           {load{mostlyReads, 2, 0.4}, "-RR", 3},
		"one busy core":        {load{mostlyReads, 1, 0.1}, "-RR", 3},
		"one idle core":        {load{mostlyReads, 1, 0.7}, "---", 3},
		"two of many are idle": {load{mostlyReads, 64, 2}, "---", 3},
		"unknown cores":        {load{mostlyReads, 0, 0}, "---", 3},
		"as many writes":       {load{survey{reads: 1500, entries: 1500, batches: 400}, 2, 0}, "---", 0},
		"a lone writer":        {load{survey{reads: 9000, entries: 400, batches: 400}, 2, 0}, "---", 0},
		"few writes":           {load{survey{reads: 9000, entries: 40, batches: 10}, 2, 0}, "---", 0},
		"nothing":              {load{survey{}, 2, 0}, "---", 0},
	} {
		p := new(pacing)
		if verdicts, asked := p.rests(c.load, 3); verdicts != c.verdicts || asked != c.asked {
			t.Errorf("%s: %s after asking %d times, want %s after %d", name, verdicts, asked, c.verdicts, c.asked)
		}
		if verdicts, _ := p.rests(load{survey{entries: 1500, batches: 400}, 2, 0}, 1); verdicts != "-" {
			t.Errorf("%s: the rests outlast the reads", name)
		}
	}
}

func TestRestKeepsTheNextBatchBackAndEndsByItself(t *testing.T) {
	for _, shared := range []bool{true, false} {
		h := bareHost(t)
		h.pacing.wanted, h.lazy, h.idle = true, true, nil
		h.written, h.next.records = &batch{shared: shared}, []wal.Record{{Entries: []*pb.Entry{{Data: []byte("k=v")}}}}
		must(t, h.pass(false, false))
		if rests := len(h.batches) == 0; rests != shared {
			t.Fatalf("after a batch that was shared: %v, the log rests: %v", shared, rests)
		}
		if shared {
			eventually(t, "the driver is woken", func() bool { return len(h.wake) > 0 })
			if must(t, h.pass(false, false)); len(h.batches) == 0 {
				t.Error("the batch is left waiting")
			}
		}
	}
}

func TestDriverListensAgainAfterEachRest(t *testing.T) {
	c := newCluster(t, 3, 3, 1, hooks.Hooks{AlwaysRest: true})
	leader, _ := c.settled()
	h := leader.host.Load()
	for range 20 {
		c.write(1, 10)
		eventually(t, "the rest is over", func() bool {
			h.mu.Lock()
			defer h.mu.Unlock()
			return h.rested && !h.lazy
		})
		c.write(2, 10)
	}
	c.wantAll(c.nodes...)
}

func TestCoreTimeIsReadOrUnknown(t *testing.T) {
	for text, want := range map[string]coreTime{
		"cpu  100 1 20 300 4 5 6 7 50 0\ncpu0 1 2 3 4 5 6 7 8\n": {all: 4430 * time.Millisecond, idle: 3040 * time.Millisecond},
		"cpu  100 1 20 300\ncpu0 1 2 3 4\n":                      {},
		"intr 1 2 3 4 5 6 7 8\n":                                 {},
		"":                                                       {},
	} {
		if got := scanCoreTime(strings.NewReader(text)); got != want {
			t.Errorf("%q is read as %+v, want %+v", text, got, want)
		}
	}
	if text, _ := os.ReadFile("/proc/stat"); readCoreTime().all < scanCoreTime(strings.NewReader(string(text))).all {
		t.Error("this machine's cores are not read")
	}
}
