package sim

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

// These variables pick the schedules.
const (
	firstSeedVar = "POGOKV_SIM_SEED"
	countVar     = "POGOKV_SIM_COUNT"
	// dirVar tells a child process to run one schedule, and where to write.
	dirVar = "POGOKV_SIM_DIR"
)

func number(t *testing.T, variable string, otherwise uint64) uint64 {
	text := os.Getenv(variable)
	if text == "" {
		return otherwise
	}
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		t.Fatalf("%s: %v", variable, err)
	}
	return n
}

// Each schedule runs in a process of its own. So they can run side by side, which
// story.FakeTime cannot within a process, and one that panics or hangs still
// leaves its seed and logs.
func TestSchedules(t *testing.T) {
	first := number(t, firstSeedVar, 1)
	if dir := os.Getenv(dirVar); dir != "" {
		Run(t, first, dir)
		return
	}
	for i := range number(t, countVar, usualCount) {
		t.Run(fmt.Sprint("seed ", first+i), func(t *testing.T) {
			t.Parallel()
			runInChild(t, first+i)
		})
	}
}

func TestEveryTwoWorkloadsMeetInManySchedules(t *testing.T) {
	for _, a := range workload.Names() {
		for _, b := range workload.Names() {
			met := 0
			for seed := range uint64(200) {
				if drawn := drawShape(seed + 1).Workloads; len(drawn) == 0 || slices.Contains(drawn, a) && slices.Contains(drawn, b) {
					met++
				}
			}
			if met < 25 {
				t.Errorf("%q and %q meet in only %d of the first 200 schedules", a, b, met)
			}
		}
	}
}

func runInChild(t *testing.T, seed uint64) {
	dir, err := os.MkdirTemp("", fmt.Sprintf("pogokv-sim-%d-", seed))
	if err != nil {
		t.Fatal(err)
	}
	// A goroutine that waits for a mutex stops fake time. The timeout then prints all stacks.
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestSchedules$", "-test.timeout=2m")
	child.Env = append(os.Environ(), fmt.Sprint(firstSeedVar, "=", seed), dirVar+"="+dir, "GOGC=400", "GORACE=atexit_sleep_ms=0")
	if seed%8 != 0 {
		// One thread does the same work for much less CPU. The others are truly parallel.
		child.Env = append(child.Env, "GOMAXPROCS=1")
	}
	output, err := child.CombinedOutput()
	if err == nil {
		err = os.RemoveAll(dir)
	} else if err = os.WriteFile(filepath.Join(dir, "output.txt"), output, 0o600); err == nil {
		t.Errorf("%.3000s\nThe logs and the history are in %s. A seed fixes the faults but not the order of goroutines, so repeat it:\n"+
			"\t%s=%d %s=1 go test ./kv/internal/sim -run TestSchedules -count 20", output, dir, firstSeedVar, seed, countVar)
	}
	if err != nil {
		t.Error(err)
	}
}
