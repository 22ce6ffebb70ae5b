package kv

import (
	"fmt"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
)

// Add adds delta to the decimal counter at key when the transaction commits. The keeper
// does the adding, so other writes of the key are no conflict. A missing key counts as zero,
// and an expiry is kept unless an option gives another.
//
// If the sum is outside the bounds set by [Min] and [Max], the whole transaction fails with
// [ErrConditionFailed], and changes nothing. So it does with [ErrNotInteger] and [ErrOverflow].
// Those errors come from [DB.Update], and also from the call that first learns of them.
//
// To see the sum, call Get. That reads the counter, as a condition such as [IfExists] and a
// later Put or Delete do, and the transaction then takes its turn at the key like any other.
func (tx *Tx) Add(key string, delta int64, opts ...WriteOption) error {
	term := cell.Unbounded(delta)
	keepsExpiry := true
	for _, o := range opts {
		switch o.bound {
		case lowerBound:
			term.Min = max(term.Min, o.limit)
		case upperBound:
			term.Max = min(term.Max, o.limit)
		}
		keepsExpiry = keepsExpiry && o.expiry == 0
	}
	w := newOp(cell.Op{Action: cell.Adjust, Key: key, Cell: cell.Cell{Value: term.Append(nil)}, KeepTTL: keepsExpiry}, opts)
	if term.Min > term.Max {
		w.err = fmt.Errorf("%w: Min(%d) is above Max(%d)", ErrInvalid, term.Min, term.Max)
	}
	k, err := tx.beginWrite(w, false)
	if err != nil {
		return err
	}
	op := w.op
	switch earlier := k.write; {
	case earlier.Action == cell.Adjust:
		if op.Value = append(earlier.Value, op.Value...); op.KeepTTL {
			op.KeepTTL, op.TTL, op.Expires = earlier.KeepTTL, earlier.TTL, earlier.Expires
		}
	case earlier.Action != 0 || k.read:
		if op, err = tx.addNow(op, k.view()); err != nil {
			return err
		}
	}
	return tx.setWrite(k, op)
}

// addNow returns the put to which an add comes, for a key whose cell the transaction knows.
func (tx *Tx) addNow(add cell.Op, known cell.Cell) (cell.Op, error) {
	put, status := add.AsPut(known)
	return put, tx.fail((&cell.Result{Status: status}).Error(add.Key))
}

// resolveAdds turns the adds to a key that has just been read into a put.
func (tx *Tx) resolveAdds(k *txKey) {
	if k.write.Action != cell.Adjust {
		return
	}
	if put, err := tx.addNow(k.write, k.seen); err == nil {
		_ = tx.setWrite(k, put) // Either error has ended the run, so load returns it.
	}
}
