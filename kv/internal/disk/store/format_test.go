package store

import (
	"path/filepath"
	"testing"

	"go.etcd.io/bbolt"
)

func TestOnlyOpeningToWriteRaisesTheFirstFormat(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	withFormat := func(use func(*bbolt.Bucket) error) {
		db, err := bbolt.Open(filepath.Join(dir, fileName), 0o600, nil)
		check(t, err)
		check(t, db.Update(func(tx *bbolt.Tx) error { return use(tx.Bucket([]byte(formatBucket))) }))
		check(t, db.Close())
	}
	check(t, mustOpen(t, Options{Dir: dir}).Close())
	for readOnly, want := range map[bool]string{true: "1", false: "2"} {
		withFormat(func(b *bbolt.Bucket) error { return b.Put([]byte(formatKey), []byte("1")) })
		mustOpen(t, Options{Dir: dir, ReadOnly: readOnly}).Abort()
		withFormat(func(b *bbolt.Bucket) error {
			if got := string(b.Get([]byte(formatKey))); got != want {
				t.Errorf("with ReadOnly %v the format is %q, want %q", readOnly, got, want)
			}
			return nil
		})
	}
}
