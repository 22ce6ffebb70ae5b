package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/pogokv/pogokv/bench/load"
)

// earlierName is what the tables call the program of -before.
const earlierName = "PogoKV, before"

// useKV makes this turn run the kv program at path, and write profiles to the
// directory profiles, if that is not empty.
func (t *turn) useKV(path, profiles string) {
	own := *t.lab
	own.kv, own.profiles = path, profiles
	t.lab = &own
}

// earlier is s with the program of -before.
func earlier(s store) store {
	start := s.start
	s.start = func(t *turn, nodes int, rtt time.Duration) ([]load.Store, error) {
		t.useKV(t.before, "")
		return start(t, nodes, rtt)
	}
	return s
}

// earlierNative has the program of -before load its own nodes by "kv bench run", since they
// may not speak this client's protocol. Transfers are left out, as the first release has no workload T.
func earlierNative(tasks []task) []entrant {
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(k task) bool { return k.load.Workload == "T" })
	if len(tasks) == 0 {
		return nil
	}
	return []entrant{{name: earlierName, measure: func(t *turn) (figures []figure, _ error) {
		t.useKV(t.before, "")
		sites, err := t.sites(3, 0)
		if err == nil {
			err = serveKV(t, sites)
		}
		if err != nil {
			return nil, err
		}
		var failed load.Result
		for _, k := range tasks {
			o := k.load
			cmd, err := t.kvCommand(strings.Fields(fmt.Sprintf(
				"bench run --json --addr %s --workload %s --demand %s --keys %d --clients %d --value-size %d --warmup %v --duration %v",
				list(sites, func(_ int, s site) string { return s.peer }), o.Workload, o.Demand, o.Keys, o.Clients, o.ValueSize, o.WarmUp, o.Duration))...)
			if err != nil {
				return nil, err
			}
			out, err := cmd.Output()
			if err != nil {
				return nil, fmt.Errorf("kv bench run: %w\n%s", err, cmd.Stderr)
			}
			var r load.Result
			if err := json.Unmarshal(out, &r); err != nil || r.Ops == 0 {
				return nil, fmt.Errorf("kv bench run printed %q", out)
			}
			figures, failed.Errors = append(figures, k.figure(r)), failed.Errors+r.Errors
		}
		return append(figures, failures(failed)), nil
	}}}
}

// kvCommand prepares a run of the turn's kv program, in its directory, with Stderr in a buffer.
func (t *turn) kvCommand(args ...string) (*exec.Cmd, error) {
	program, err := t.kvProgram()
	cmd := exec.CommandContext(t.ctx, program, args...)
	cmd.Dir, cmd.Stderr = t.data, new(bytes.Buffer)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "KV_") })
	return cmd, err
}
