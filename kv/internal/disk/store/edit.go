package store

import (
	"errors"

	"go.etcd.io/bbolt"
	berrors "go.etcd.io/bbolt/errors"
)

// A bucketChange is what one commit does to one bucket, which it creates if need be.
type bucketChange struct {
	bucket string
	writes []write // In key order: bbolt takes quadratic time otherwise.
	remove bool    // Delete the bucket instead.
}

// denseFill is how full pages are packed when keys arrive in long runs. bbolt's
// default, a half, suits scattered keys.
const denseFill = 0.95

func (e bucketChange) apply(tx *txn) error {
	if e.remove {
		if err := tx.DeleteBucket([]byte(e.bucket)); !errors.Is(err, berrors.ErrBucketNotFound) {
			return err
		}
		return nil
	}
	b, err := tx.CreateBucketIfNotExists([]byte(e.bucket))
	if err != nil {
		return err
	}
	if e.dense(b) {
		b.FillPercent = denseFill
	}
	size := 0
	for _, w := range e.writes {
		size += sumBytes + len(w.value)
	}
	var k []byte
	records := make([]byte, 0, size) // bbolt keeps the values until the commit.
	for _, w := range e.writes {
		k = appendKey(k[:0], w.space, w.key)
		if w.state == deleted {
			err = b.Delete(k)
		} else {
			at := len(records)
			records = appendRecord(records, k, w.value)
			err = b.Put(k, records[at:])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// dense reports whether the middle half of the writes falls between two
// adjacent stored keys.
func (e bucketChange) dense(b *bbolt.Bucket) bool {
	n := len(e.writes)
	if n < 16 {
		return false
	}
	from, to := e.writes[n/4], e.writes[n-n/4]
	k, _ := b.Cursor().Seek(appendKey(nil, from.space, from.key))
	return k == nil || string(k) > string(appendKey(nil, to.space, to.key))
}

// A bucketError is damage in one bucket, which was found before anything was changed.
type bucketError struct {
	error
	bucket string
}

func (e bucketError) Unwrap() error { return e.error }

// apply commits edits, which are to different buckets.
func (f *file) apply(maxGrowth int64, bucketChanges []bucketChange) error {
	return f.update(maxGrowth, func(tx *txn) error {
		for _, e := range bucketChanges {
			if err := catchDamage(func() error { return e.check(tx) }); err != nil {
				return bucketError{err, e.bucket}
			}
		}
		for _, e := range bucketChanges {
			if err := e.apply(tx); err != nil {
				return err
			}
		}
		return nil
	})
}
