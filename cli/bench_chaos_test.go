package cli_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
)

// withOwnTemp gives the user a temporary directory that nobody else writes.
func (u user) withOwnTemp() (user, string) {
	temp := u.t.TempDir()
	return u.with("TMPDIR="+temp, "TMP="+temp), temp
}

func wantNoFiles(t *testing.T, dir string) {
	t.Helper()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestChaosFindsNoViolationAndLeavesNothing(t *testing.T) {
	u, temp := newUser(t).withOwnTemp()
	// The user's own settings must not reach the nodes.
	u = u.with("KV_PLACEMENT=off", "KV_SECRET_FILE=missing")
	report := decode[struct{ Operations, Faults, Moves, Violations int }](u, "bench", "chaos", "--seed", "1", "--duration", "4s", "--nodes", "3")
	if report.Operations == 0 || report.Faults < 2 || report.Moves == 0 || report.Violations != 0 {
		t.Errorf("the report is %+v", report)
	}
	wantNoFiles(t, temp)
	u.wantAbsent("data")
}

func TestChaosRunsOnSlowLinksWithPlacementOff(t *testing.T) {
	u, _ := newUser(t).withOwnTemp()
	report := decode[struct{ Operations, Moves, Copies int }](u, "bench", "chaos", "--seed", "1", "--duration", "1s", "--nodes", "3", "--rtt", "5ms", "--placement=off")
	if report.Operations == 0 || report.Moves+report.Copies > 0 {
		t.Errorf("the report is %+v", report)
	}
}

func TestChaosRefusesWhatItCannotRun(t *testing.T) {
	u := newUser(t)
	u.fails(2, "from 3 to 9 nodes", "bench", "chaos", "--nodes", "2")
	u.fails(2, "more than zero", "bench", "chaos", "--duration", "0s")
	u.fails(2, "at most 1h", "bench", "chaos", "--duration", "2h")
	u.fails(2, "at most 100ms", "bench", "chaos", "--rtt", "1s")
	u.fails(2, "seed", "bench", "chaos", "--seed", "-1")
}

// childrenOf returns the /proc entries of a process's children.
func childrenOf(p *process) (children []string) {
	lists, _ := filepath.Glob("/proc/" + strconv.Itoa(p.cmd.Process.Pid) + "/task/*/children")
	for _, list := range lists {
		pids, _ := os.ReadFile(list)
		for _, pid := range strings.Fields(string(pids)) {
			children = append(children, "/proc/"+pid)
		}
	}
	return children
}

func TestChaosNodesDoNotOutliveIt(t *testing.T) {
	if _, err := os.Stat("/proc/thread-self/children"); runtime.GOOS != "linux" || err != nil {
		t.Skip("it finds processes in /proc")
	}
	for _, signal := range []os.Signal{os.Interrupt, os.Kill} {
		t.Run(signal.String(), func(t *testing.T) {
			u, temp := newUser(t).withOwnTemp()
			p := u.start("bench", "chaos", "--nodes", "3")
			await := func(what string, done func() bool) {
				for end := time.Now().Add(deadline); !done(); time.Sleep(10 * time.Millisecond) {
					if time.Now().After(end) {
						t.Fatalf("waiting for %s: %v", what, p)
					}
				}
			}
			var nodes []string
			await("the nodes to start", func() bool {
				files, _ := filepath.Glob(filepath.Join(temp, "*", "n?", "cells.db"))
				nodes = childrenOf(p)
				return len(files) >= 3 && len(nodes) >= 3
			})
			_ = p.cmd.Process.Signal(signal)
			for _, node := range nodes {
				await(node+" to end", func() bool {
					_, err := os.Readlink(node + "/exe") // Not even a zombie has one.
					return err != nil
				})
			}
			if signal == os.Interrupt {
				p.exits(4)
				wantNoFiles(t, temp)
			}
		})
	}
}
