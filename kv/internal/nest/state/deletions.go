package state

import (
	"encoding/binary"
	"errors"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// A key that is deleted at home leaves no record. So that cell.IfStillAbsent can be tested in
// bounded space, the keys are divided into buckets by their hash, and the nest stores the
// highest version at which any key of each bucket was deleted.
//
// Whenever a key may have existed, its mark rises. It also rises for some other reasons: when
// another key of its bucket is deleted, and when the nest takes in a batch of a handover.
const (
	deletionBuckets = 1 << 14
	// allBuckets is a row that counts for every key. A handover sets it to the old home's counter.
	allBuckets = deletionBuckets
)

func bucketOf(key string) uint16 { return uint16(ident.Hash(key) % deletionBuckets) }

func (s *State) loadDeletions() error {
	var bad error
	s.deletions = map[uint16]uint64{}
	err := s.table.Range(Deletions, "", "", func(key string, value []byte) bool {
		r := codec.Reader{B: value}
		if version := r.Uint(); len(key) == 2 {
			s.deletions[binary.BigEndian.Uint16([]byte(key))] = version
		} else {
			r.Fail()
		}
		bad = stored("deletions", r.Done())
		return bad == nil
	})
	return errors.Join(err, bad)
}

// noteDeletion raises a bucket to version, which must not be above the nest's counter.
func (s *State) noteDeletion(bucket uint16, version uint64) {
	if s.entry.format == Format1 || version <= s.deletions[bucket] {
		return
	}
	s.deletions[bucket] = version
	var w codec.Writer
	w.Uint(version)
	s.table.Set(Deletions, string(binary.BigEndian.AppendUint16(nil, bucket)), w.B)
}

// Absent returns the cell that a read finds at a key with no live record, if this nest answers for it.
func (s *State) Absent(key string, rec Record) cell.Cell {
	if rec.Kind == Tombstone {
		return cell.Cell{Deleted: rec.Version}
	}
	return cell.Cell{Deleted: max(s.deletions[bucketOf(key)], s.deletions[allBuckets])}
}

// performPart is perform for an op of a transaction. A transaction that creates a key and deletes
// it again commits only the delete, so that raises the key's mark although the key is absent.
func (s *State) performPart(op *cell.Op, rec Record) {
	if s.perform(op, rec).Status != cell.Absent || s.entry.format == Format1 {
		return
	}
	if fresh := s.tombstone(op.Key, s.takeVersion()); fresh.Kind == Tombstone {
		before := len(s.effects.Changes)
		s.replace(op.Key, rec, fresh)
		s.effects.Changes = s.effects.Changes[:before] // Users see no change.
	}
}
