package kv

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
)

// Uncommitted is the version with which a [Tx] reads back a cell that it has put.
const Uncommitted Version = math.MaxUint64

// A Tx is one run of the function given to [DB.Update] or [DB.View]. It reads
// its own writes, which nobody else sees until it commits. It is not safe for
// concurrent use, and is of no use once the function has returned.
type Tx struct {
	ctx      context.Context
	service  front.Service
	writable bool

	slots map[string]*slot
	order []string // The keys of slots, as they came.
	bytes int
	// snapshot has cells that were read together, under locks. A run that reads
	// nothing else has nothing to validate.
	snapshot map[string]cell.Cell
	strayed  bool  // It has read outside the snapshot.
	failed   error // A read failed or a limit was passed, so it must not commit.
}

// A slot is what a transaction knows of one key.
type slot struct {
	read  bool
	seen  cell.Cell // What the read found.
	write cell.Op   // Its Action is zero until the key is written.
}

// view returns the key's cell as the transaction sees it.
func (s *slot) view() cell.Cell {
	switch s.write.Action {
	case cell.Put:
		c := cell.Cell{Value: s.write.Value, Version: uint64(Uncommitted), Expires: s.write.Expires}
		if s.write.TTL > 0 {
			c.Expires = deadline(time.Now().Add(s.write.TTL))
		}
		return c
	case cell.Delete:
		return cell.Cell{}
	default:
		return s.seen
	}
}

// fail dooms the transaction, even if its function goes on regardless.
func (tx *Tx) fail(err error) error {
	if tx.failed == nil {
		tx.failed = err
	}
	return err
}

func (tx *Tx) slot(key string) (*slot, error) {
	if tx.failed != nil {
		return nil, tx.failed
	}
	if s := tx.slots[key]; s != nil {
		return s, nil
	}
	if err := cell.CheckKey(key); err != nil {
		return nil, err
	}
	tx.bytes += len(key)
	if err := cell.CheckTxn(len(tx.slots)+1, tx.bytes); err != nil {
		return nil, tx.fail(err)
	}
	s := new(slot)
	tx.slots[key], tx.order = s, append(tx.order, key)
	return s, nil
}

// load reads those of keys that the transaction knows nothing of.
func (tx *Tx) load(keys ...string) error {
	var missing []string
	for _, key := range keys {
		if _, err := tx.slot(key); err != nil {
			return err
		}
	}
	for _, key := range keys {
		s := tx.slots[key]
		if s.read || s.write.Action != 0 {
			continue
		}
		var known bool
		s.read = true
		if s.seen, known = tx.snapshot[key]; !known {
			missing, tx.strayed = append(missing, key), true
		}
	}
	err := front.ReadAll(tx.ctx, tx.service, missing, false, func(key string, c cell.Cell) { tx.slots[key].seen = c })
	if err != nil {
		return tx.fail(err)
	}
	return nil
}

// Get returns the cell at key, or [ErrNotFound].
func (tx *Tx) Get(key string) (Cell, error) {
	if err := tx.load(key); err != nil {
		return Cell{}, err
	}
	c := tx.slots[key].view()
	if c.Version == 0 {
		return Cell{}, ErrNotFound
	}
	return newCell(key, c), nil
}

// GetMany reads keys in parallel. The cell of a missing key has Version zero.
func (tx *Tx) GetMany(keys []string) ([]Cell, error) {
	if err := tx.load(keys...); err != nil {
		return nil, err
	}
	cells := make([]Cell, len(keys))
	for i, key := range keys {
		cells[i] = newCell(key, tx.slots[key].view())
	}
	return cells, nil
}

// Put stores value at key when the transaction commits. A condition is tested at
// once, against what the transaction sees.
func (tx *Tx) Put(key string, value []byte, opts ...WriteOption) error {
	return tx.write(PutOp(key, value, opts...))
}

// Delete removes key when the transaction commits.
func (tx *Tx) Delete(key string, opts ...WriteOption) error { return tx.write(DeleteOp(key, opts...)) }

func (tx *Tx) write(w Op) error {
	op := w.op
	switch {
	case !tx.writable:
		return tx.fail(fmt.Errorf("%w: View cannot write; use Update", ErrInvalid))
	case w.err != nil:
		return tx.fail(w.err)
	}
	s, err := tx.slot(op.Key)
	if err == nil && (op.If != cell.Always || op.KeepTTL) {
		err = tx.load(op.Key)
	}
	if err != nil {
		return err
	}
	now := s.view()
	if !op.Holds(now.Version) {
		return fmt.Errorf("key %q: %w", op.Key, ErrConditionFailed)
	}
	if op.KeepTTL {
		op.KeepTTL, op.Expires = false, now.Expires
	}
	tx.bytes += len(op.Value) - len(s.write.Value)
	if err := cell.CheckTxn(len(tx.slots), tx.bytes); err != nil {
		return tx.fail(err)
	}
	op.If, op.Version, op.Value = cell.Always, 0, cloneValue(op.Value)
	s.write = op
	return nil
}

// ops returns what commits the transaction: its writes, if they are to stand,
// each read as a condition.
func (tx *Tx) ops(withWrites bool) (ops []cell.Op, writes bool) {
	for _, key := range tx.order {
		s := tx.slots[key]
		op := cell.Op{Action: cell.Check, Key: key}
		if withWrites && s.write.Action != 0 {
			op, writes = s.write, true
		}
		if s.read {
			op.If, op.Version = cell.IfVersion, s.seen.Version
		}
		if s.read || op.Action != cell.Check {
			ops = append(ops, op)
		}
	}
	return ops, writes
}
