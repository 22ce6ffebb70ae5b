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
	ops, byKey := make([]op, len(t.Ops)), make([][]op, len(t.Keys))
	for i, call := range t.Ops {
		ops[i] = op{node: int(call.Client % uint64(o.Nodes)), key: call.Key, write: call.Write}
		byKey[call.Key] = append(byKey[call.Key], ops[i])
	}
	return scenario{
		name: "trace", keys: len(t.Keys), maxCells: placement.DefaultMaxCells, rate: traceRate, length: len(ops), phase: len(ops),
		next: func(i int) op { return ops[i] },
		rates: func(_, key int, rates []rate) {
			clear(rates)
			for _, o := range byKey[key] {
				if o.write {
					rates[o.node].writes++
				} else {
					rates[o.node].reads++
				}
			}
		},
	}, nil
}
