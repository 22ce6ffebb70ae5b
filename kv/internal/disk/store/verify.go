package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// Verify checks bbolt's structure: every page is well formed, in key order, and
// either used once or free. The checksums of values are the business of View.Each.
func (s *Store) Verify(ctx context.Context) error {
	inTables, err := s.verify(ctx)
	return cmp.Or(err, inTables)
}

// VerifyShared is Verify, but returns only damage that replacing a table would not
// mend. Table.Damage tells of the rest.
func (s *Store) VerifyShared(ctx context.Context) error {
	_, err := s.verify(ctx)
	return err
}

func (s *Store) verify(ctx context.Context) (inTables, err error) {
	tables := map[string]*Table{}
	for _, t := range s.Tables() {
		tables[t.bucket] = t
	}
	err = s.inspect(func(tx *txn) error {
		used := newPageSet(tx.pageCount())
		claim := func(p *page) error {
			if s.ctx.Err() != nil {
				return fault.ErrClosed
			}
			for id := p.id; p.id != 0 && id < p.id+uint64(len(p.data)/pageBytes); id++ {
				if used.has(id) {
					return corruptf("page %d is named twice", id)
				}
				used.add(id)
			}
			return ctx.Err()
		}
		if err := tx.checkShared(); err != nil {
			return err
		}
		freelist, err := tx.pageData(tx.pageMap.freelist)
		if err := cmp.Or(err, claim(&page{id: tx.pageMap.freelist, data: freelist}), tx.directory().walk(claim)); err != nil {
			return err
		}
		complete := true
		for _, name := range tx.buckets() {
			c := tx.cursor(name)
			err := catchDamage(func() error { return c.walk(claim) })
			if err != nil && (!c.table || !errors.Is(err, fault.ErrCorrupt)) {
				return err
			}
			complete = complete && err == nil
			if t := tables[name]; t != nil && err != nil {
				inTables = cmp.Or(inTables, fmt.Errorf("nest %d: %w", t.nest, t.noteDamage(err)))
			}
		}
		for id := uint64(2); complete && id < tx.pageCount(); id++ {
			if !used.has(id) && !tx.pageMap.free.has(id) {
				return corruptf("page %d is neither used nor free", id)
			}
		}
		return nil
	})
	return inTables, err
}

// inspect runs fn, within catchDamage, on the file as it is now. Close waits for fn.
func (s *Store) inspect(fn func(*txn) error) error {
	v, err := s.node.View()
	if err != nil {
		return err
	}
	defer v.Close()
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed {
		return errViewClosed
	}
	return catchDamage(func() error { return fn(v.tx) })
}
