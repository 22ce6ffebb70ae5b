package state

import (
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
)

// runOnce is run for a command that may be a try of some call. It refuses a try that is
// fenced, or whose call is over, and stores what came of any other. See package once.
func (s *State) runOnce(c *Command) (out CommandResult, err error) {
	if c.Try.IsZero() {
		return s.run(c)
	}
	if c.Step == Settle {
		return s.settle(c), nil
	}
	caller := s.outcomes.caller(c.Try.Call)
	if caller == nil || caller.isFenced(c.Try) {
		stale := cell.Result{Status: cell.StaleCall, Number: int64(s.outcomes.horizon)}
		return CommandResult{Results: slices.Repeat([]cell.Result{stale}, max(len(c.Ops), 1)), Refused: c.Step == Commit}, nil
	}
	if out, err = s.run(c); err != nil {
		return out, err
	}
	note := s.outcomes.beginNote(resultsNote)
	if c.Step == Write {
		writeResults(note, c.Ops, out.Results)
	} else if !out.Refused {
		writeResults(note, []cell.Op{{}}, []cell.Result{{Status: cell.OK, Number: c.Cells}})
	}
	s.outcomes.addNote(caller, c.Try.Number)
	return out, nil
}

// settle fences the call's tries up to c.Try, and gives a result for each place in the
// call: the stored one, or Retryable if that op was not applied here, or InDoubt if the nest
// no longer knows.
func (s *State) settle(c *Command) CommandResult {
	caller := s.outcomes.caller(c.Try.Call)
	if caller == nil {
		return CommandResult{Results: slices.Repeat([]cell.Result{{Status: cell.InDoubt}}, c.Places)}
	}
	if !caller.isFenced(c.Try) {
		caller.fence(c.Try.Number, c.Try.Round)
		s.outcomes.beginNote(fenceNote).Uint(c.Try.Round)
		s.outcomes.addNote(caller, c.Try.Number)
	}
	results := slices.Repeat([]cell.Result{{Status: cell.Retryable}}, c.Places)
	for n := range caller.notesOf(c.Try.Number) {
		if n.kind == resultsNote {
			readResults(&codec.Reader{B: n.body}, results)
		}
	}
	return CommandResult{Results: results}
}

// writeResults appends the results that end their ops. The other ops will be sent again.
func writeResults(w *codec.Writer, ops []cell.Op, results []cell.Result) {
	var version uint64
	for i := range results {
		if res := &results[i]; res.Status.EndsOp() {
			w.Uint(uint64(ops[i].Place))
			w.Byte(byte(res.Status))
			w.Int(int64(res.Version - version))
			w.Int(res.Number)
			version = res.Version
		}
	}
}

// readResults puts each result that writeResults wrote at its place.
func readResults(r *codec.Reader, results []cell.Result) {
	for version := uint64(0); r.More(); {
		place, status := r.Uint(), cell.Status(r.Byte())
		version += uint64(r.Int())
		res := cell.Result{Status: status, Cell: cell.Cell{Version: version}, Number: r.Int()}
		if place < uint64(len(results)) {
			results[place] = res
		}
	}
}

// writeTry appends the part of a command that belongs to its call.
func (c *Command) writeTry(w *codec.Writer) {
	switch c.Try.Write(w); {
	case c.Try.IsZero():
	case c.Step == Write:
		for i := range c.Ops {
			w.Uint(uint64(c.Ops[i].Place))
		}
	case c.Step == Settle:
		w.Len(c.Places)
	}
}

func (c *Command) readTry(r *codec.Reader) {
	switch c.Try.Read(r); {
	case c.Try.IsZero(), c.Step == Commit:
	case c.Step == Write:
		for i := range c.Ops {
			c.Ops[i].Place = uint16(r.Uint())
		}
	case c.Step == Settle:
		c.Places = int(min(r.Uint(), cell.MaxPage))
	default:
		r.Fail()
	}
}
