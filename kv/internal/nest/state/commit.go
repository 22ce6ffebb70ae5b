package state

import (
	"bytes"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
)

// handBack bounds the values that one command hands back. It is part of what an
// entry means, so changing it would make replicas disagree.
const handBack = 1 << 20

// checkAll checks every op of a Prepare or a Commit. It changes nothing, except by expireOverwritten.
func (s *State) checkAll(c *Command) (CommandResult, []Record, error) {
	ops := c.Ops
	out := CommandResult{Results: make([]cell.Result, len(ops)), Refused: !s.admitsSpans(c)}
	records := make([]Record, len(ops))
	handed := 0
	for i := range ops {
		op := &ops[i]
		rec, err := s.load(op.Key)
		if err != nil {
			return out, nil, err
		}
		rec = s.expireOverwritten(op, rec)
		res := s.checkPart(c, op, rec)
		if res.Status == cell.OK && op.Action == cell.Delete && rec.Kind != Unreadable && (rec.Kind != Live || rec.Overdue(s.now)) {
			res.Status = cell.Absent
		}
		if res.Status == cell.OK && (op.Action == cell.Fetch || op.Action == cell.Leave) {
			res.Cell = rec.Cell
			if rec.Kind != Live {
				res.Status = cell.Absent
			}
			if op.Action == cell.Fetch && rec.Kind != Live {
				res.Cell = s.Absent(op.Key, rec) // Only a move needs a tombstone's version.
			}
			if handed > 0 && handed+len(rec.Value) > handBack {
				res = cell.Result{Status: cell.Withheld}
			}
			handed += len(res.Value)
		}
		// A move leaves behind the cells that it cannot take. A counter that fails is locked
		// like a key that was read, and the coordinator aborts.
		tolerated := op.Action == cell.Leave || c.Step == Prepare && res.Status.FailsCounter()
		if !tolerated && !passed(res.Status) && res.Status != cell.Withheld {
			out.Refused = true
		}
		out.Results[i], records[i] = res, rec
	}
	return out, records, nil
}

// expireOverwritten removes an overdue cell that op would write over unread, as a plain write does,
// and returns what is then at the key. The expiry has a version of its own, below the transaction's,
// and stands even if the transaction does not commit. Format1 leaves the cell.
func (s *State) expireOverwritten(op *cell.Op, rec Record) Record {
	overwrites := op.If == cell.Always && (op.Action == cell.Put || op.Action == cell.Delete || op.Action == cell.Adjust)
	if overwrites && rec.Overdue(s.now) && s.entry.format != Format1 && s.checkAccess(op, rec).Status == cell.OK {
		return s.remove(op.Key, rec)
	}
	return rec
}

func passed(status cell.Status) bool { return status == cell.OK || status == cell.Absent }

func (s *State) checkPart(c *Command, op *cell.Op, rec Record) cell.Result {
	// A move was planned for certain homes, which may have been handed over since.
	if op.If == cell.IfHome && !s.IsHome(op.Key) || op.If == cell.IfAway && s.IsHome(op.Key) {
		return cell.Result{Status: cell.Failed}
	}
	holds := true
	switch op.Action {
	case cell.Give, cell.Take, cell.TakeTrail:
		return s.checkBatchOp(c, op, rec)
	case cell.Redirect, cell.Arrive, cell.ArriveTombstone:
		if s.IsLocked(op.Key) {
			return cell.Result{Status: cell.Locked}
		}
		if s.IsHome(op.Key) {
			holds = rec.Kind == Trail && rec.Nest == op.From
		} else {
			holds = rec.Kind == Nothing && op.Action != cell.Redirect
		}
	default:
		if res := s.checkAccess(op, rec); res.Status != cell.OK {
			return res
		}
		switch {
		case op.Action == cell.Leave:
			holds = rec.Kind != Nothing
		case op.If == cell.IfStillAbsent:
			holds = rec.Kind != Live && s.Absent(op.Key, rec).Deleted <= op.Version
		case op.Action == cell.Fetch || op.If != cell.Always:
			// An overdue cell is neither present nor yet absent. The rerun's
			// read will expire it.
			holds = !rec.Overdue(s.now) && op.ConditionMet(rec.Visible().Version)
		}
	}
	if !holds {
		return cell.Result{Status: cell.Failed}
	}
	if op.Action == cell.Adjust {
		_, status := s.asPut(op, rec)
		return cell.Result{Status: status}
	}
	return cell.Result{}
}

func (s *State) prepare(c *Command) (CommandResult, error) {
	out, records, err := s.checkAll(c)
	if err != nil || out.Refused {
		return out, err
	}
	var ops []cell.Op
	for i, op := range c.Ops {
		status := out.Results[i].Status
		if status.FailsCounter() {
			op, status = cell.Op{Action: cell.Check, Key: op.Key}, cell.OK
		} else if op.Action == cell.Adjust {
			op, _ = s.asPut(&op, records[i])
		}
		if passed(status) {
			op.Value = bytes.Clone(op.Value)
			op.Expires, op.TTL = s.expiryOf(&op), 0
			ops = append(ops, op)
			s.effects.Locked = append(s.effects.Locked, op.Key)
		}
	}
	if out.Refused = len(ops) == 0 && len(c.Spans) == 0; out.Refused {
		return out, nil
	}
	s.noteOpenings(c.Openings)
	if len(c.Spans) > 0 {
		s.lockSpans(c.Txn, spanLock{spans: c.Spans, batch: c.Batch})
	}
	s.lock(c.Txn, ops)
	s.storeLocks(c.Txn, ops)
	return out, nil
}

func (s *State) lock(a TxnID, ops []cell.Op) {
	s.prepared[a] = ops
	for i := range ops {
		s.locks[ops[i].Key] = a
	}
}

func (s *State) commit(c *Command) (CommandResult, error) {
	out, records, err := s.checkAll(c)
	if err != nil || out.Refused {
		return out, err
	}
	s.noteOpenings(c.Openings)
	if c.Batch != nil {
		s.meta.Counter = max(s.meta.Counter, c.Batch.Counter)
		s.noteDeletion(allBuckets, c.Batch.Counter)
		s.advance(c.Batch.Handover, c.Spans[0].Keys.End)
	}
	s.chooseCommitVersion(c)
	out.Version = s.commitVersion
	before := len(s.effects.Changes)
	for i := range c.Ops {
		s.performPart(&c.Ops[i], records[i])
	}
	if changes := s.effects.Changes[before:]; len(changes) > 1 {
		for i := range changes {
			s.effects.AtomicKeys = append(s.effects.AtomicKeys, changes[i].Key)
		}
	}
	if len(c.Others) > 0 {
		s.storeCommit(c)
	}
	return out, s.resolve(c.Txn, true)
}

// resolve touches only the locks of its own transaction, so it can be repeated.
func (s *State) resolve(a TxnID, committed bool) error {
	ops, ok := s.prepared[a]
	if !ok {
		return nil
	}
	s.raiseCounter(s.commitVersion)
	for i := range ops {
		op := &ops[i]
		if committed && op.Action.Changes() {
			rec, err := s.load(op.Key)
			if err != nil {
				return err
			}
			s.performPart(op, rec)
		}
		delete(s.locks, op.Key)
		s.effects.Unlocked = append(s.effects.Unlocked, op.Key)
	}
	s.resolveSpans(a, committed)
	s.deleteLocks(a)
	return nil
}
