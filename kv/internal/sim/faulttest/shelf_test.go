package faulttest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/pogokv/pogokv/kv"
)

// A shelf is numbered cells of one size, whose values follow from their numbers
// and do not compress.
type shelf struct {
	*world
	size      int
	first, to int // The cells that were acknowledged and not deleted.
}

func shelfKey(n int) string { return fmt.Sprintf("shelf/%06d", n) }

func noise(seed, size int) []byte {
	value := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(value)
	return value
}

func (s *shelf) value(n int) []byte { return noise(n, s.size) }

// add writes n more cells in one batch. After an error they count as not written.
func (s *shelf) add(ctx context.Context, db *kv.DB, n int) error {
	ops := make([]kv.Op, n)
	for i := range ops {
		ops[i] = kv.PutOp(shelfKey(s.to+i), s.value(s.to+i))
	}
	_, err := db.Batch(ctx, ops)
	if err == nil {
		s.to += n
	}
	return err
}

// stock is add through node i, repeated if a change of keeper gets in its way.
func (s *shelf) stock(i, n int) {
	s.t.Helper()
	s.insist(func(ctx context.Context) error { return s.add(ctx, s.DB(i), n) })
}

// insist repeats a harmless write for as long as its outcome is unknown.
func (w *world) insist(write func(context.Context) error) {
	w.t.Helper()
	ctx := w.ctx()
	err := write(ctx)
	for errors.Is(err, kv.ErrUnknownOutcome) && ctx.Err() == nil {
		err = write(ctx)
	}
	w.must(err)
}

func (w *world) put(i int, key string, value []byte) {
	w.t.Helper()
	w.insist(func(ctx context.Context) error {
		_, err := w.DB(i).Put(ctx, key, value)
		return err
	})
}

// read checks every cell through db.
func (s *shelf) read(ctx context.Context, db *kv.DB) error {
	n := s.first
	for c, err := range db.Scan(ctx, kv.Range{Start: shelfKey(s.first), End: shelfKey(s.to)}) {
		if err != nil {
			return err
		}
		if c.Key != shelfKey(n) || !bytes.Equal(c.Value, s.value(n)) {
			break
		}
		n++
	}
	return unless(n == s.to, "%s was acknowledged, and is lost or changed", shelfKey(n))
}

// wantWhole checks every cell through every running node.
func (s *shelf) wantWhole() {
	s.t.Helper()
	for _, db := range s.Running() {
		s.must(s.read(s.ctx(), db))
	}
}
