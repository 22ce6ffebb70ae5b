package state

import (
	"math"
	"strconv"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/change"
)

func (s *State) write(ops []cell.Op) (CommandResult, error) {
	first := len(s.effects.results)
	for i := range ops {
		op := &ops[i]
		rec, err := s.load(op.Key)
		if err != nil {
			return CommandResult{}, err
		}
		s.effects.results = append(s.effects.results, s.writeOne(op, rec))
	}
	return CommandResult{Results: s.effects.results[first:]}, nil
}

func (s *State) writeOne(op *cell.Op, rec Record) cell.Result {
	if op.Action == cell.Expire && rec.Expires != op.Expires {
		// The cell no longer has this expiry. Whatever changed it has removed the old row in
		// Deadlines, unless the cell was damaged and its expiry could not be read.
		s.table.Delete(Deadlines, DeadlineKey(op.Expires, op.Key))
		return cell.Result{Status: cell.Absent}
	}
	if res := s.checkAccess(op, rec); res.Status != cell.OK {
		return res
	}
	if rec.Overdue(s.now) {
		rec = s.remove(op.Key, rec)
	}
	if !op.ConditionMet(rec.Visible().Version) {
		return cell.Result{Status: cell.Failed}
	}
	if op.Action == cell.Add {
		return s.add(op, rec)
	}
	return s.perform(op, rec)
}

// checkAccess checks, at the time of applying, that the op has come to the right
// nest and that nobody has locked its key.
func (s *State) checkAccess(op *cell.Op, rec Record) cell.Result {
	if s.IsLocked(op.Key) {
		return cell.Result{Status: cell.Locked}
	}
	if nest, away := s.Elsewhere(op.Key, rec); away {
		return cell.Result{Status: cell.Elsewhere, Nest: nest}
	}
	if s.failsOnDamage(op, rec) {
		return cell.Result{Status: cell.Damaged}
	}
	return cell.Result{}
}

// perform carries out an op whose checks have passed.
func (s *State) perform(op *cell.Op, rec Record) cell.Result {
	switch op.Action {
	case cell.Put:
		expires := s.expiryOf(op)
		if op.KeepTTL {
			expires = rec.Expires
		}
		return s.put(op.Key, rec, op.Value, expires)
	case cell.Adjust:
		put, _ := s.asPut(op, rec)
		return s.perform(&put, rec)
	case cell.Delete:
		if rec.Kind != Live && rec.Kind != Unreadable {
			return cell.Result{Status: cell.Absent}
		}
		s.remove(op.Key, rec)
	case cell.Leave, cell.Redirect:
		var trail Record
		if s.IsHome(op.Key) {
			trail = Record{Kind: Trail, Nest: op.To}
		}
		s.replace(op.Key, rec, trail)
	case cell.Arrive:
		s.meta.Counter = max(s.meta.Counter, op.Version)
		s.replace(op.Key, rec, Record{Kind: Live, Cell: op.Cell})
	case cell.ArriveTombstone:
		s.meta.Counter = max(s.meta.Counter, op.Version)
		s.replace(op.Key, rec, s.tombstone(op.Key, op.Version))
	case cell.Give, cell.Take, cell.TakeTrail:
		s.performBatchOp(op, rec)
	}
	return cell.Result{}
}

// expiryOf returns the expiry that a put gives its cell.
func (s *State) expiryOf(op *cell.Op) int64 {
	switch {
	case op.TTL > 0:
	case s.entry.format == Format1: // A negative Expires marks a user's lock, and Format1 has none.
		return max(op.Expires, 0)
	default:
		return op.Expires
	}
	return s.now + min(int64(op.TTL), math.MaxInt64-s.now)
}

func (s *State) put(key string, old Record, value []byte, expires int64) cell.Result {
	c := cell.Cell{Value: value, Version: s.takeVersion(), Expires: expires}
	s.replace(key, old, Record{Kind: Live, Cell: c})
	s.recordChange(change.Put, key, c)
	s.effects.Edits = append(s.effects.Edits, cell.Edit{Key: key, Before: old.Visible().Version, After: c.Version})
	return cell.Result{Cell: cell.Cell{Version: c.Version}}
}

// remove deletes a cell and returns what is left in its place.
func (s *State) remove(key string, old Record) Record {
	version := s.takeVersion()
	rec := s.tombstone(key, version)
	s.replace(key, old, rec)
	s.recordChange(change.Delete, key, cell.Cell{Version: version})
	s.effects.Edits = append(s.effects.Edits, cell.Edit{Key: key, Before: old.Visible().Version})
	return rec
}

// tombstone returns what stands for a deleted cell. At home the counter and the key's bucket
// remember its version. Elsewhere a tombstone must, until it has been carried home.
func (s *State) tombstone(key string, version uint64) Record {
	if s.IsHome(key) {
		s.noteDeletion(bucketOf(key), version)
		return Record{}
	}
	return Record{Kind: Tombstone, Cell: cell.Cell{Version: version}}
}

// asPut returns what an Adjust comes to. An overdue counter counts as zero.
func (s *State) asPut(op *cell.Op, rec Record) (cell.Op, cell.Status) {
	if rec.Overdue(s.now) {
		rec = Record{}
	}
	return op.AsPut(rec.Visible())
}

func (s *State) add(op *cell.Op, rec Record) cell.Result {
	var sum int64
	var status cell.Status
	if rec.Kind == Live {
		sum, status = cell.ParseCounter(rec.Value)
	}
	if status == cell.OK {
		sum, status = cell.Unbounded(op.Delta).AddTo(sum)
	}
	if status != cell.OK {
		return cell.Result{Status: status}
	}
	res := s.put(op.Key, rec, strconv.AppendInt(nil, sum, 10), rec.Expires)
	res.Number = sum
	return res
}
