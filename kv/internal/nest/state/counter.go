package state

import (
	"math/rand/v2"
	"time"

	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// counterLeap is twelve days of a million writes a second.
const counterLeap = 1 << 40

// FreshCounter returns where the version counters of a cluster begin when it is
// restored or recovered. last is the greatest counter in its data.
//
// Clients may remember versions that this data knows nothing of: those of lost
// writes, or of an earlier restore. No counter gains a million a second for
// long, so the wall clock in microseconds is past them all. It also stays below
// 2^53, so JSON readers keep every digit.
//
// A clock that is behind last is wrong, or an earlier one was. The counter then
// leaps, by a random amount so that two restores of one backup differ.
func FreshCounter(last uint64, now time.Time) uint64 {
	if micros := uint64(max(now.UnixMicro(), 0)); micros > last {
		return micros
	}
	return last + counterLeap + rand.Uint64N(counterLeap)
}

// StageEmpty fills the table of a nest in a cluster that was founded at the
// given time. Every founding member gets the same rows.
func StageEmpty(table *store.Staging, founded time.Time) error {
	return table.Put(Metas, "", Meta{Counter: uint64(max(founded.UnixMicro(), 0))}.Encode())
}
