package state

import (
	"errors"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// A replica that has company gives up at any damage, and is rebuilt. This file is for a
// nest's only voter, where damage fails only the ops that need the damaged record.

// tolerate takes the result of reading a record, and turns damage into marks on the record.
func (e *Entry) tolerate(rec Record, err error) (Record, error) {
	if !errors.Is(err, fault.ErrCorrupt) {
		return rec, err
	}
	e.damaged = true
	return Record{Kind: Unreadable, unwritable: !store.IsDamagedValue(err)}, nil
}

// failsOnDamage reports whether op must fail because of what is wrong with rec. A damaged
// value can be overwritten, unless it might have been a trail.
func (s *State) failsOnDamage(op *cell.Op, rec Record) bool {
	if rec.Kind != Unreadable {
		return false
	}
	blind := (op.Action == cell.Put || op.Action == cell.Delete) && op.If == cell.Always && !op.KeepTTL
	return rec.unwritable || !blind || s.meta.Trails > 0
}

// allowFailures asks the table's leave if damage may fail an op of the prefetched entry.
func (s *State) allowFailures() error {
	for _, c := range s.entry.commands {
		for i := range c.Ops {
			if s.failsOnDamage(&c.Ops[i], s.entry.records[c.Ops[i].Key].rec) {
				return s.table.AllowFailure()
			}
		}
	}
	return nil
}

// readError returns the error of any record that Prefetch could not read. Apply fails with it
// before changing anything: the keeper serves until its replica has heard of the failure, and
// must not do so from a state that has half of an entry.
func (e *Entry) readError() error {
	for _, f := range e.records {
		if f.err != nil {
			return f.err
		}
	}
	return nil
}
