package state

import (
	"errors"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// firstUserLock is where the entries of users' locks begin in Deadlines. Their expiry is
// negative, so they come after all true deadlines.
const firstUserLock = "\x80"

// A UserLock is a cell that is a lock; see cell.NewLock.
type UserLock struct {
	Key   string
	Token uint64
	TTL   time.Duration
}

// FindUserLocks lists the locks that live in the nest. It may wait for the disk, and is safe
// beside any other method. It may or may not see what changes meanwhile.
func (s *State) FindUserLocks() (locks []UserLock, err error) {
	var keys []string
	err = s.table.Range(Deadlines, firstUserLock, "", func(entry string, _ []byte) bool {
		_, key := splitDeadlineKey(entry)
		keys = append(keys, key)
		return true
	})
	for _, key := range keys {
		switch rec, bad := s.Record(key); {
		case errors.Is(bad, fault.ErrCorrupt): // Whoever reads the key is told.
		case bad != nil:
			return nil, bad
		case rec.LockTTL() > 0:
			locks = append(locks, UserLock{key, rec.Version, rec.LockTTL()})
		}
	}
	return locks, err
}
