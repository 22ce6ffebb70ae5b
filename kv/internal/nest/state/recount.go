package state

import (
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
)

// A recount mends a nest's counts when damaged records are replaced, since those cannot say what
// they added. The zero value does nothing.
type recount struct {
	counts  Meta // Of the readable records.
	damaged int  // How many damaged ones have yet to be replaced.
}

// damageToReplace lists, in order, the damaged records that the prefetched entry may replace.
func (s *State) damageToReplace() (keys []string) {
	for i := range s.entry.commands {
		c := &s.entry.commands[i]
		ops, prepared := s.opsOf(c)
		for j := range ops {
			rec := s.entry.records[ops[j].Key].rec
			if rec.Kind == Unreadable && (prepared || c.Step == Clear || !s.failsOnDamage(&ops[j], rec)) {
				keys = append(keys, ops[j].Key)
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// countAround counts all records but the damaged ones, which are in order. While any other is
// damaged too, the counts have to stay as they are. It may wait for the disk.
func (s *State) countAround(damaged []string) recount {
	if len(damaged) == 0 {
		return recount{}
	}
	r, start := recount{damaged: len(damaged)}, ""
	for _, end := range append(slices.Clip(damaged), "") {
		var bad error
		err := s.table.Range(Records, start, end, func(key string, value []byte) bool {
			var rec Record
			rec, bad = DecodeRecord(key, value)
			r.counts.account(key, rec, +1)
			return bad == nil
		})
		if err != nil || bad != nil {
			return recount{}
		}
		start = cell.After(end)
	}
	return r
}

// replace follows a change of a record, and corrects meta once no damaged record is left.
func (r *recount) replace(key string, old, rec Record, meta *Meta) {
	if r.damaged == 0 {
		return
	}
	if old.Kind == Unreadable {
		r.damaged--
	} else {
		r.counts.account(key, old, -1)
	}
	if r.counts.account(key, rec, +1); r.damaged == 0 {
		meta.Cells, meta.Bytes, meta.Trails = r.counts.Cells, r.counts.Bytes, r.counts.Trails
	}
}
