package sim

import (
	"fmt"
	"os"

	"github.com/pogokv/pogokv/bench/trace"
	"github.com/pogokv/pogokv/placement"
)

const traceRate = 30

// loadTrace makes a scenario of a trace file. It is replayed once, in order, with
// no warm-up and the default number of slots. Client c is at node c mod Nodes.
func loadTrace(o Options) (scenario, error) {
	file, err := os.Open(o.Trace)
	if err != nil {
		return scenario{}, fmt.Errorf("sim: read the trace: %w", err)
	}
	defer file.Close()
	t, err := trace.Read(file)
	if len(t.Keys) > MaxKeys {
		err = fmt.Errorf("it has more than %d keys; use a part of it", MaxKeys)
	}
	if err != nil {
		return scenario{}, fmt.Errorf("sim: read the trace %s: %w", o.Trace, err)
	}
	return scenario{
		name: "trace", keys: len(t.Keys), maxCells: placement.DefaultMaxCells, rate: traceRate, length: len(t.Ops),
		next: func(i int) op {
			return op{node: int(t.Ops[i].Client % uint64(o.Nodes)), key: t.Ops[i].Key, write: t.Ops[i].Write}
		},
	}, nil
}
