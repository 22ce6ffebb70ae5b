package kv

import (
	"fmt"
	"iter"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
)

// Scan is [DB.Scan] as part of the transaction. It shows the writes that the transaction
// made before the loop began, and the loop may make more.
//
// The transaction depends on the whole range: if another writer adds, changes or deletes a
// key there before the commit, the function is run again. A scan that a [Limit] or the loop
// cuts short depends only on the keys up to the last one that it gave. So scan no more than
// you need where others write often. The cells do not count against [MaxTxKeys].
func (tx *Tx) Scan(r Range, opts ...ScanOption) iter.Seq2[Cell, error] {
	q := newQuery(r, opts)
	return func(yield func(Cell, error) bool) {
		s := &txScan{tx: tx, query: q, yield: yield}
		if err := s.run(); err != nil && !s.stopped {
			yield(Cell{}, err)
		}
	}
}

// A txRange is what a transaction has found in a range, apart from its own writes.
type txRange struct {
	asked  cell.Range
	read   cell.Range // As far as the function has seen.
	digest cell.Digest
	number int // Of the range among the reads of its Tx. Zero means that nothing has been read yet.
}

// A txScan merges the stored cells of a range with the transaction's own writes.
type txScan struct {
	tx    *Tx
	query cell.Query
	yield func(Cell, error) bool

	own     []cell.Item // The writes that are still ahead, in order. A delete has no version.
	found   *txRange
	digest  cell.Digest // Of the stored cells that have been passed.
	given   int
	stopped bool
}

func (s *txScan) run() error {
	tx := s.tx
	if err := s.begin(); err != nil || !s.query.Contains(s.query.Start) {
		return err
	}
	q := s.query
	if q.Limit > 0 {
		q.Limit = max(q.Limit, q.Limit+len(s.own)) // Each write may hide a stored cell.
	}
	if tx.frozen.covers(q.Range) {
		q.Step, q.Snapshot = cell.ScanPinned, tx.frozen.snapshot
	} else {
		// The first read may remain the only one, and is then not validated.
		q.Step, q.Quorum, tx.pastSnapshot = cell.ScanFirst, tx.reads == 0, true
	}
	var err error
	pagesErr := front.Pages(tx.ctx, tx.db.service, q, func(items []cell.Item) bool {
		for i := 0; i < len(items) && err == nil && !s.stopped; i++ {
			err = s.pass(&items[i])
		}
		return err == nil && !s.stopped
	})
	if pagesErr != nil {
		return tx.fail(pagesErr)
	}
	for err == nil && !s.stopped && len(s.own) > 0 {
		err = s.giveOwn()
	}
	if err == nil && !s.stopped {
		s.noteRead(s.query.Range)
	}
	return err
}

// begin registers the scan, and lists the transaction's writes in its range.
func (s *txScan) begin() error {
	tx := s.tx
	var written []string
	for _, key := range tx.order {
		if tx.keys[key].write.Action != 0 && s.query.Contains(key) {
			written = append(written, key)
		}
	}
	if err := tx.load(written...); err != nil { // The sum of an add is not known until then.
		return err
	}
	if len(tx.ranges) >= MaxTxRanges {
		return tx.fail(fmt.Errorf("%w: a transaction may scan at most %d times", ErrTooLarge, MaxTxRanges))
	}
	slices.SortFunc(written, s.query.Compare)
	for _, key := range written {
		s.own = append(s.own, cell.Item{Key: key, Result: cell.Result{Cell: tx.keys[key].view()}})
	}
	s.found = &txRange{asked: s.query.Range}
	tx.ranges = append(tx.ranges, s.found)
	return nil
}

// pass gives the writes that come before a stored cell, and then the cell or the write that replaces it.
func (s *txScan) pass(stored *cell.Item) error {
	for len(s.own) > 0 && s.query.Compare(s.own[0].Key, stored.Key) < 0 {
		if err := s.giveOwn(); err != nil || s.stopped {
			return err
		}
	}
	s.digest.Add(stored.Key, stored.Version)
	if len(s.own) > 0 && s.own[0].Key == stored.Key {
		return s.giveOwn()
	}
	return s.give(stored)
}

func (s *txScan) giveOwn() error {
	item := &s.own[0]
	if s.own = s.own[1:]; item.Version == 0 {
		return nil
	}
	return s.give(item)
}

func (s *txScan) give(item *cell.Item) error {
	if err := s.tx.enter(); err != nil {
		return err
	}
	read := cell.Range{Start: s.query.Start, End: cell.After(item.Key)}
	if s.query.Reverse {
		read = cell.Range{Start: item.Key, End: s.query.End}
	}
	s.noteRead(read)
	s.given++
	s.stopped = !s.yield(scannedCell(item, s.query.KeysOnly), nil) || s.given == s.query.Limit
	return nil
}

// noteRead makes the transaction depend on more of the range. That counts as one more
// read if the range has been validated since it was last counted.
func (s *txScan) noteRead(read cell.Range) {
	s.found.read, s.found.digest = read, s.digest
	if s.found.number <= s.tx.validReads {
		s.tx.reads++
		s.found.number = s.tx.reads
	}
}

// commit commits ops, on condition that the ranges which the transaction has read are unchanged.
func (tx *Tx) commit(ops []cell.Op, turn cell.TurnID) (err error) {
	var ranges cell.Ranges
	for _, r := range tx.ranges {
		if r.number != 0 {
			ranges.Keys = append(ranges.Keys, r.read)
			ranges.Digest.Merge(r.digest)
		}
	}
	if len(ranges.Keys) == 0 {
		_, err = tx.db.service.Commit(tx.ctx, ops, turn)
	} else {
		_, err = tx.db.service.CommitRanges(tx.ctx, ops, &ranges, turn)
	}
	return err
}
