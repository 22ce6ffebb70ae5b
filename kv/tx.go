package kv

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/cell/absence"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
)

// Uncommitted is the version with which a [Tx] reads back a cell that it has put.
const Uncommitted Version = math.MaxUint64

// A Tx is one run of the function given to [DB.Update] or [DB.View]. It reads
// its own writes, which nobody else sees until it commits. It is not safe for
// concurrent use, and is of no use once the function has returned.
//
// Once the context has ended, or the run has been found to have read a mix of states,
// every method returns an error, which the function should return.
type Tx struct {
	ctx      context.Context
	db       *DB
	writable bool

	keys   map[string]*txKey
	order  []string // The keys, in the order of their first use.
	bytes  int
	ranges []*txRange // One for each scan.
	// err ends the run, even if the function goes on regardless: a read failed, the reads
	// were found inconsistent, or the function broke a rule.
	err error

	turn cell.TurnID // The run's reservation, if it has one.
	// readAhead has cells that came with the reservation, or else were read together under locks.
	readAhead    map[string]cell.Cell
	frozen       *frozenRange // Nil unless the run reads from a snapshot instead.
	pastSnapshot bool         // Something has been read that was neither read under locks nor frozen.
	reads        int          // How many keys and ranges have been read,
	validReads   int          // and how many of them are known to have been true at one moment.
	// A long run is validated when validateAt has passed, which then moves on by twice the
	// interval. So a function that loops on a mix of states is stopped, at little cost.
	validateAt time.Time
	interval   time.Duration
}

// A txKey is what a transaction knows of one key.
type txKey struct {
	read  bool
	seen  cell.Cell // What the read found.
	write cell.Op   // Its Action is zero until the key is written.
}

// view returns the key's cell as the transaction sees it.
func (k *txKey) view() cell.Cell {
	switch k.write.Action {
	case cell.Put:
		c := cell.Cell{Value: k.write.Value, Version: uint64(Uncommitted), Expires: k.write.Expires}
		if k.write.TTL > 0 {
			c.Expires = deadline(time.Now().Add(k.write.TTL))
		}
		return c
	case cell.Delete:
		return cell.Cell{}
	default:
		return k.seen
	}
}

// fail ends the run with err, unless it has ended already.
func (tx *Tx) fail(err error) error {
	if tx.err == nil {
		tx.err = err
	}
	return tx.err
}

// enter begins each call of a Tx, and returns an error if the run must not go on.
func (tx *Tx) enter() error {
	if tx.err != nil {
		return tx.err
	}
	if tx.db.life.Err() != nil {
		return tx.fail(tx.db.Err())
	}
	if err := tx.ctx.Err(); err != nil {
		return tx.fail(fault.Unavailable(err))
	}
	if tx.mayBeMixed() && !time.Now().Before(tx.validateAt) {
		err := tx.validate()
		tx.interval *= 2
		tx.validateAt = time.Now().Add(tx.interval)
		return tx.fail(err)
	}
	return nil
}

// mayBeMixed reports whether the reads so far may come from different states.
func (tx *Tx) mayBeMixed() bool { return tx.pastSnapshot && tx.reads > max(1, tx.validReads) }

// validate returns ErrConflict unless all the reads so far were true at one moment.
func (tx *Tx) validate() error {
	if !tx.mayBeMixed() {
		return nil
	}
	checks, _ := tx.ops(false)
	if err := tx.commit(checks, 0); err != nil {
		return err
	}
	tx.validReads = tx.reads
	return nil
}

// use returns what the transaction knows of key, which counts against its limits.
func (tx *Tx) use(key string) (*txKey, error) {
	if k := tx.keys[key]; k != nil {
		return k, nil
	}
	if err := cell.CheckKey(key); err != nil {
		return nil, err
	}
	tx.bytes += len(key)
	if err := cell.CheckTxn(len(tx.keys)+1, tx.bytes); err != nil {
		return nil, tx.fail(err)
	}
	k := new(txKey)
	tx.keys[key], tx.order = k, append(tx.order, key)
	return k, nil
}

// load reads those of keys that the transaction does not know from a read, a put or a delete.
func (tx *Tx) load(keys ...string) error {
	if err := tx.enter(); err != nil {
		return err
	}
	var missing []string
	for _, key := range keys {
		k, err := tx.use(key)
		if err != nil {
			return err
		}
		if k.read || k.write.Action != 0 && k.write.Action != cell.Adjust {
			continue
		}
		if c, ok := tx.readAhead[key]; ok {
			tx.noteRead(key, c)
		} else {
			missing = append(missing, key)
		}
	}
	slices.Sort(missing)
	missing, err := tx.readFrozen(slices.Compact(missing))
	if err != nil {
		return tx.fail(err)
	}
	tx.pastSnapshot = tx.pastSnapshot || len(missing) > 0
	return tx.fail(front.ReadAll(tx.ctx, tx.db.service, missing, false, tx.noteRead))
}

func (tx *Tx) noteRead(key string, c cell.Cell) {
	k := tx.keys[key]
	k.read, k.seen = true, c
	tx.reads++
	if c.Version == 0 && absence.Required(tx.ctx).Broken(key, c.Deleted) {
		_ = tx.fail(absence.ErrBroken) // load returns it.
	}
	tx.resolveAdds(k)
}

// Get returns the cell at key, or [ErrNotFound].
func (tx *Tx) Get(key string) (Cell, error) {
	if err := tx.load(key); err != nil {
		return Cell{}, err
	}
	c := tx.keys[key].view()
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
		cells[i] = newCell(key, tx.keys[key].view())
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
	k, err := tx.beginWrite(w, true)
	if err != nil {
		return err
	}
	op := w.op
	if op.Value = cloneValue(op.Value); op.KeepTTL {
		op.KeepTTL, op.Expires = false, k.view().Expires
	}
	return tx.setWrite(k, op)
}

// beginWrite checks w and tests its condition. If w replaces the key's value, it also reads what
// that needs: the expiry to keep, or the counter against which earlier adds must be checked.
func (tx *Tx) beginWrite(w Op, replaces bool) (*txKey, error) {
	if err := tx.enter(); err != nil {
		return nil, err
	}
	op := w.op
	switch {
	case !tx.writable:
		return nil, tx.fail(fmt.Errorf("%w: View cannot write; use Update", ErrInvalid))
	case w.err != nil:
		return nil, tx.fail(w.err)
	}
	k, err := tx.use(op.Key)
	if err == nil && (op.If != cell.Always || replaces && (op.KeepTTL || k.write.Action == cell.Adjust)) {
		err = tx.load(op.Key)
	}
	if err == nil && !op.ConditionMet(k.view().Version) {
		err = fmt.Errorf("key %q: %w", op.Key, ErrConditionFailed)
	}
	return k, err
}

// setWrite makes op the write with which the transaction commits k.
func (tx *Tx) setWrite(k *txKey, op cell.Op) error {
	tx.bytes += len(op.Value) - len(k.write.Value)
	if err := cmp.Or(op.Validate(), cell.CheckTxn(len(tx.keys), tx.bytes)); err != nil {
		return tx.fail(err)
	}
	op.If, op.Version = cell.Always, 0
	k.write = op
	return nil
}

// ops returns the ops that commit the transaction. Each read becomes a condition on the
// key's version. writes reports whether any op changes a key.
func (tx *Tx) ops(withWrites bool) (ops []cell.Op, writes bool) {
	marks := absence.Required(tx.ctx)
	for _, key := range tx.order {
		k := tx.keys[key]
		op := cell.Op{Action: cell.Check, Key: key}
		if withWrites && k.write.Action != 0 {
			op, writes = k.write, true
		}
		if k.read {
			op.If, op.Version = cell.IfVersion, k.seen.Version
			if mark, ok := marks[key]; ok && op.Version == 0 {
				op.If, op.Version = cell.IfStillAbsent, mark
			}
		}
		if k.read || op.Action != cell.Check {
			ops = append(ops, op)
		}
	}
	return ops, writes
}
