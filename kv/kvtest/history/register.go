package history

import (
	"fmt"
	"io"
	"math"
	"time"

	"github.com/anishathalye/porcupine"
)

// A register is the model of one key.
type register struct {
	Cell        // Its Version is zero if nobody ever learned it.
	top  uint64 // The highest version that the key has had.
}

func (r register) at(version uint64) bool {
	if version == 0 {
		return r.Value == 0
	}
	return r.Version == version
}

// step reports whether op can take effect in r, and gives the state after it.
func (r register) step(op *Op) (bool, register) {
	holds := !op.Conditional || r.at(op.IfVersion)
	switch {
	case !op.isWrite():
		return r.Cell == op.Cell, r
	case op.Outcome == Failed:
		return !holds, r
	case !holds:
		return false, r
	case op.Kind == Delete:
		return op.Outcome == Unknown || op.Found == (r.Value != 0), register{top: r.top}
	}
	return op.Version == 0 || op.Version > r.top, register{op.Cell, max(r.top, op.Version)}
}

// stepInTime is step for a cell that may expire. An op that begins after the
// deadline finds it gone, and one that ends before it does not. One that spans
// the deadline expires the cell only if it must, since a later op still can.
//
// A write of unknown outcome never returns, so it can always go last, where it
// stands for one that was not applied.
func (r register) stepInTime(op *Op, skew time.Duration) (ok bool, next register) {
	mortal := r.Expires != 0
	if !mortal || op.Call <= r.Expires+skew {
		ok, next = r.step(op)
	}
	if !ok && mortal && op.Return >= r.Expires-skew {
		ok, next = register{top: r.top}.step(op)
	}
	if !ok && op.Outcome == Unknown {
		return true, r
	}
	return ok, next
}

func (h *History) model() porcupine.Model {
	return porcupine.Model{
		Init: func() any { return register{} },
		Step: func(state, input, _ any) (bool, any) {
			return state.(register).stepInTime(input.(*Op), h.Skew)
		},
		DescribeOperation: func(input, _ any) string { return input.(*Op).String() },
		DescribeState:     func(state any) string { return state.(register).String() },
	}
}

// operations returns the ops of key for porcupine. A put learns from the first
// read of its value what its client was not told: its version, and that it was
// applied by then. Refused writes are left out, so they can explain nothing.
func (h *History) operations(key string) []porcupine.Operation {
	ops := h.Ops[key]
	firstRead := map[uint64]*Op{}
	for i := range ops {
		if op := &ops[i]; !op.isWrite() && (firstRead[op.Value] == nil || op.Return < firstRead[op.Value].Return) {
			firstRead[op.Value] = op
		}
	}
	var operations []porcupine.Operation
	for _, op := range ops {
		if op.Outcome == Refused {
			continue
		}
		if read := firstRead[op.Value]; read != nil && op.Kind == Put && op.Version == 0 && op.mayHaveWritten() {
			op.Version = read.Version
			if op.Outcome == Unknown {
				op.Outcome, op.Return = Done, max(op.Call, read.Return)
			}
		}
		if op.Outcome == Unknown {
			op.Return = math.MaxInt64 / 2
		}
		operations = append(operations, porcupine.Operation{ClientId: op.Client, Input: &op, Call: int64(op.Call), Return: int64(op.Return)})
	}
	return operations
}

func (h *History) checkLinearizable(key string, patience time.Duration) []Violation {
	operations := h.operations(key)
	switch porcupine.CheckOperationsTimeout(h.model(), operations, patience) {
	case porcupine.Ok:
		return nil
	case porcupine.Illegal:
		return violation("not linearizable", key, "no order of its %d operations explains their results", len(operations))
	}
	return violation("undecided", key, "no order of its %d operations was found in %v", len(operations), patience)
}

// Draw writes porcupine's picture of a key's history, as a web page.
func (h *History) Draw(w io.Writer, key string, patience time.Duration) error {
	_, info := porcupine.CheckOperationsVerbose(h.model(), h.operations(key), patience)
	if err := porcupine.Visualize(h.model(), info, w); err != nil {
		return fmt.Errorf("drawing %s: %w", key, err)
	}
	return nil
}
