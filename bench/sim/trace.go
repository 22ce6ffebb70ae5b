package sim

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/pogokv/pogokv/placement"
)

const (
	traceRate     = 30
	maxTraceBytes = 1 << 30
)

// loadTrace makes a scenario of a trace file. It is replayed once, in order, with
// no warm-up and the default number of slots. Client c is at node c mod Nodes.
func loadTrace(ctx context.Context, o Options) (scenario, error) {
	file, err := os.Open(o.Trace)
	if err != nil {
		return scenario{}, fmt.Errorf("sim: read the trace: %w", err)
	}
	defer file.Close()
	limited := &io.LimitedReader{R: file, N: maxTraceBytes + 1}
	ops, keys, err := parseTrace(ctx, limited, o.Nodes)
	if limited.N == 0 {
		err = errors.New("it is larger than 1 GiB; use a part of it")
	}
	if err != nil {
		return scenario{}, fmt.Errorf("sim: read the trace %s: %w", o.Trace, err)
	}
	return scenario{
		name: "trace", keys: keys, maxCells: placement.DefaultMaxCells, rate: traceRate, length: len(ops),
		next: func(i int) op { return ops[i] },
	}, nil
}

func parseTrace(ctx context.Context, in io.Reader, nodes int) (ops []op, keys int, err error) {
	r := csv.NewReader(in)
	r.FieldsPerRecord, r.ReuseRecord = 3, true
	if header, err := r.Read(); err != nil || !slices.Equal(header, []string{"client", "op", "key"}) {
		return nil, 0, errors.Join(errors.New("the first line must be client,op,key"), err)
	}
	numbers := make(map[string]int)
	for ctx.Err() == nil {
		record, err := r.Read()
		if errors.Is(err, io.EOF) {
			if len(ops) == 0 {
				return nil, 0, errors.New("it has no operations")
			}
			return ops, len(numbers), nil
		} else if err != nil {
			return nil, 0, err
		}
		line, _ := r.FieldPos(0)
		client, err := strconv.ParseUint(record[0], 10, 64)
		if err != nil {
			return nil, 0, fmt.Errorf("line %d: the client %.40q is not a whole number", line, record[0])
		}
		if record[1] != "get" && record[1] != "put" {
			return nil, 0, fmt.Errorf("line %d: the op %.40q is neither get nor put", line, record[1])
		}
		key, known := numbers[record[2]]
		if !known {
			if key = len(numbers); key == MaxKeys {
				return nil, 0, fmt.Errorf("line %d: more than %d keys; use a part of the trace", line, MaxKeys)
			}
			numbers[strings.Clone(record[2])] = key
		}
		ops = append(ops, op{node: int(client % uint64(nodes)), key: key, write: record[1] == "put"})
	}
	return nil, 0, ctx.Err()
}
