package store

import (
	"encoding/binary"
	"fmt"
)

// ExpectReplay says that the entries up to index were logged before this start, so
// their writers may have been told of their outcome.
func (t *Table) ExpectReplay(index uint64) { t.replayEnd = index }

// AllowFailure is asked before the entry after Mark is failed because of damage. An
// entry that succeeded before a crash must not fail when it is replayed: its other
// writes would vanish, and later entries get other versions. So the first failure in
// each table is recorded, and one in an earlier, replayed entry gives ErrCorrupt.
func (t *Table) AllowFailure() error {
	index, name := t.Mark().Index+1, fmt.Sprintf("first-failure/%d", t.id)
	first, err := t.store.Meta(name)
	switch {
	case err != nil || len(first) == 8 && binary.BigEndian.Uint64(first) <= index:
		return err
	case index <= t.replayEnd:
		return corruptf("entry %d of the log needs a damaged record, and may have been acknowledged (%v); restore a backup", index, t.Damage())
	}
	return t.store.SetMeta(name, binary.BigEndian.AppendUint64(nil, index))
}
