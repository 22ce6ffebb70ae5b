// Package reconcile makes one consistent state of nests that survive from different
// moments.
package reconcile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
)

const page = 1024

type mender struct {
	tables map[ident.Nest]*store.Table
	states map[ident.Nest]*state.State
	homes  ident.Homes
	index  ident.HomeIndex
	before map[ident.Nest]state.Home // What each nest took itself to be home to.
	mended int
}

// Tables mends a table of each open nest, and counts the locks and records that it has changed.
// founded is how many nests the cluster began with. Afterwards each nest has its share of homes,
// there is no lock, commit record or cursor, every key lives in one nest, to which its home leads,
// no version can recur, and the feeds are empty.
func Tables(ctx context.Context, tables []*store.Table, founded int, homes ident.Homes, feeds change.Catalog) (mended int, err error) {
	m := &mender{
		tables: map[ident.Nest]*store.Table{}, states: map[ident.Nest]*state.State{},
		homes: homes, index: homes.Index(), before: map[ident.Nest]state.Home{},
	}
	for _, t := range tables {
		m.tables[t.Nest()] = t
		if m.states[t.Nest()], err = state.Load(t, founded); err != nil {
			return 0, err
		}
	}
	// Each pass is finished in all nests before the next begins in any.
	for _, pass := range []func(context.Context, ident.Nest) error{m.resolve, m.clear, m.forget, m.rehome, m.placeGuests, m.carryHome, m.dropDeadTrails} {
		for _, t := range tables {
			if err := pass(ctx, t.Nest()); err != nil {
				return 0, fmt.Errorf("mending nest %d: %w", t.Nest(), err)
			}
			m.commit()
		}
	}
	var counter uint64
	for _, s := range m.states {
		counter = max(counter, s.Meta().Counter)
	}
	counter = state.FreshCounter(counter, time.Now())
	for _, s := range m.states {
		s.Lift(counter)
		if err := s.MendFeeds(feeds); err != nil {
			return 0, err
		}
	}
	m.commit()
	return m.mended, ctx.Err()
}

func (m *mender) commit() {
	for _, t := range m.tables {
		t.Commit(t.Mark())
	}
}

func (m *mender) apply(nest ident.Nest, c state.Command) error {
	var w codec.Writer
	state.BeginEntry(&w, 0) // These steps do not look at the time.
	c.Write(&w)
	entry, err := m.states[nest].Prefetch(w.B, true)
	if err == nil {
		_, err = m.states[nest].Apply(entry, m.tables[nest].Mark(), 1)
	}
	return err
}

// resolve ends each prepared transaction as its anchor would answer now.
func (m *mender) resolve(_ context.Context, nest ident.Nest) error {
	for a, ops := range maps.Clone(m.states[nest].Prepared()) {
		c := state.Command{Step: state.Abort, Txn: a}
		if anchor := m.states[a.Anchor]; anchor != nil && anchor.Committed()[a] != nil {
			c.Step, c.Version = state.Resolve, anchor.CommitVersion(a)
		}
		if err := m.apply(nest, c); err != nil {
			return err
		}
		m.mended += len(ops)
	}
	return nil
}

// clear finishes the deletions of ranges that have committed.
func (m *mender) clear(ctx context.Context, nest ident.Nest) error {
	for s := m.states[nest]; s.IsClearing(cell.Range{}); {
		for txn, spans := range maps.Collect(s.Clearing()) {
			batch, err := s.NextClear(txn, spans, state.ClearRows)
			if err = errors.Join(err, ctx.Err()); err != nil {
				return err
			}
			if err := m.apply(nest, *batch); err != nil {
				return err
			}
		}
	}
	return nil
}

// forget drops the commit records, whose terms the new cluster will use again.
func (m *mender) forget(_ context.Context, nest ident.Nest) error {
	for _, a := range slices.Collect(maps.Keys(m.states[nest].Committed())) {
		if err := m.apply(nest, state.Command{Step: state.Forget, Txn: a}); err != nil {
			return err
		}
	}
	return nil
}

// record finds nothing in a nest that is unknown to the registry and left no replica.
func (m *mender) record(nest ident.Nest, key string) (state.Record, error) {
	if m.states[nest] == nil {
		return state.Record{}, nil
	}
	return m.states[nest].Record(key)
}

func (m *mender) set(nest ident.Nest, key string, rec state.Record) error {
	m.mended++
	return m.states[nest].Mend(key, rec)
}

func (m *mender) placeGuests(ctx context.Context, nest ident.Nest) error {
	for start := ""; ; {
		keys, next, current, err := m.states[nest].Guests(m.states[nest].FetchGuests(start, page))
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if !current {
			continue
		}
		for _, key := range keys {
			if err := m.placeGuest(nest, key); err != nil {
				return err
			}
		}
		m.commit()
		if start = next; start == "" {
			return nil
		}
	}
}

// placeGuest keeps the later of a guest and the cell that its home leads to. If
// home knows nothing of the key, it was either deleted or never heard of; the guest
// is kept, since it can be deleted again and cannot be written again.
func (m *mender) placeGuest(nest ident.Nest, key string) error {
	home := m.index.Home(key)
	guest, guestErr := m.states[nest].Record(key)
	rival, err := m.states[home].Record(key)
	at := home
	if err == nil && rival.Kind == state.Trail {
		at = rival.Nest
		rival, err = m.record(at, key)
	}
	switch err = errors.Join(err, guestErr); {
	case err != nil || at == nest:
		return err
	case rival.IsHere() && rival.Version >= guest.Version:
		return m.set(nest, key, state.Record{})
	case rival.IsHere() && at != home:
		if err := m.set(at, key, state.Record{}); err != nil {
			return err
		}
	}
	return m.set(home, key, state.Record{Kind: state.Trail, Nest: nest})
}

// dropDeadTrails removes the trails whose cells are lost.
func (m *mender) dropDeadTrails(ctx context.Context, nest ident.Nest) error {
	for start := ""; m.states[nest].Meta().Trails > 0; {
		q := cell.Query{Range: cell.Range{Start: start}, Limit: page, KeysOnly: true}
		found, current, err := m.states[nest].Scan(m.states[nest].FetchScan(q, 1<<20), q, 1<<20, 0)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if !current {
			continue
		}
		for _, item := range found.Items {
			if item.Status != cell.Elsewhere {
				continue
			}
			rec, err := m.record(item.Nest, item.Key)
			if err == nil && !rec.IsHere() {
				err = m.set(nest, item.Key, state.Record{})
			}
			if err != nil {
				return err
			}
		}
		if start = found.Next; start == "" {
			break
		}
		m.commit()
	}
	return nil
}
