package store

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// scrubStepBytes is about how much one step of a scrub reads.
const scrubStepBytes = 256 << 10

// DamageFound is signalled when a table's Damage or Stuck is no longer nil. It is
// for one consumer.
func (s *Store) DamageFound() <-chan struct{} { return s.damageFound }

// Damage returns what a read, flush or scrub has found wrong with the table, or nil.
// A whole scrub that finds nothing clears it. It takes no lock.
func (t *Table) Damage() error {
	if err := t.damage.Load(); err != nil {
		return *err
	}
	return t.Stuck()
}

// Stuck returns the damage that keeps the table from being flushed, or nil. Its
// writes stay in memory, and Durable stands still, until the table is replaced. It
// takes no lock.
func (t *Table) Stuck() error {
	if err := t.stuck.Load(); err != nil {
		return *err
	}
	return nil
}

// noteDamage returns err, and remembers it if it is damage.
func (t *Table) noteDamage(err error) error {
	if err != nil && errors.Is(err, fault.ErrCorrupt) && t.damage.CompareAndSwap(nil, new(err)) {
		signal(t.store.damageFound)
	}
	return err
}

// markStuck gives up flushing the table. Its frozen writes no longer count against the
// buffer, which the other tables need.
func (t *Table) markStuck(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.store.buffered.Add(-t.frozenCost)
	t.frozenCost = 0
	t.stuck.Store(new(fmt.Errorf("writing nest %d to %s: %w", t.nest, t.store.opts.Dir, cause)))
	signal(t.store.damageFound)
	signal(t.store.flushed)
}

// A Scrub reads all that a table has in the file, to find damage that nobody else
// would. It holds nothing between its steps.
type Scrub struct {
	table *Table
	from  []byte
}

// Scrub starts a scrub of the table.
func (t *Table) Scrub() *Scrub { return &Scrub{table: t} }

// Scrub starts a scrub of the node's own records and the list of tables.
func (s *Store) Scrub() *Scrub { return s.node.Scrub() }

// Step checks the next few pages and their records, and returns their size. The
// scrub is over when more is false. Damage is also kept for Table.Damage.
func (s *Scrub) Step() (size int, more bool, err error) {
	t := s.table
	step := func(c *cursor) error {
		c.onPage = func(c *cursor) error {
			size += len(c.top().data)
			return c.checkPage()
		}
		k, v, err := c.seek(s.from)
		for start := size; k != nil; k, v, err = c.next() {
			if more = size-start >= scrubStepBytes; more {
				s.from = slices.Clone(k)
				break
			}
			if _, intact := recordValue(k, v); !intact {
				return damagedValue(string(k[1:]))
			}
		}
		return err
	}
	err = t.read(func(r *reader) error { return catchDamage(func() error { return step(&r.cursor) }) })
	if err == nil && !more {
		t.damage.Store(nil)
	}
	return size, more, err
}

// HasDebris reports whether the file holds a replaced table that was too damaged to
// delete. Compact gives its space back. It takes no lock.
func (s *Store) HasDebris() bool { return s.hasDebris.Load() }

// firstStuck returns why some table cannot be flushed, or nil.
func (s *Store) firstStuck() (err error) {
	for _, t := range s.Tables() {
		err = cmp.Or(err, t.Stuck())
	}
	return err
}
