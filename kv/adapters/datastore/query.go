package datastore

import (
	"context"
	"iter"
	"strings"

	ds "github.com/ipfs/go-datastore"
	"github.com/ipfs/go-datastore/query"

	"github.com/pogokv/pogokv/kv"
)

// Query implements [ds.Read] with one [kv.DB.Scan]. Results stream if they are in the
// order of their keys, either way, or in none. Any other order is sorted in memory.
func (d *Datastore) Query(ctx context.Context, q query.Query) (query.Results, error) {
	var opts []kv.ScanOption
	if q.KeysOnly && !q.ReturnsSizes {
		opts = append(opts, kv.KeysOnly())
	}
	if descends(q) {
		opts = append(opts, kv.Reverse())
	}
	if q.Limit > 0 && len(q.Filters) == 0 && inKeyOrder(q) {
		opts = append(opts, kv.Limit(q.Offset+q.Limit))
	}
	return d.results(q, d.db.Scan(ctx, d.rangeOf(q), opts...)), nil
}

// rangeOf returns the stored keys below a query's prefix: /a has /a/b, and neither /a nor /ab.
func (d *Datastore) rangeOf(q query.Query) kv.Range {
	return kv.Prefix(d.prefix + strings.TrimSuffix(ds.NewKey(q.Prefix).String(), "/") + "/")
}

func inKeyOrder(q query.Query) bool {
	if len(q.Orders) == 0 {
		return true
	}
	_, byKey := q.Orders[0].(query.OrderByKey)
	return byKey || descends(q)
}

func descends(q query.Query) bool {
	if len(q.Orders) == 0 {
		return false
	}
	_, descending := q.Orders[0].(query.OrderByKeyDescending)
	return descending
}

// results answers q from the cells of its range, which come in the order of their keys, or against it if q descends.
func (d *Datastore) results(q query.Query, cells iter.Seq2[kv.Cell, error]) query.Results {
	next, stop := iter.Pull2(cells)
	all := query.ResultsFromIterator(q, query.Iterator{
		Next: func() (query.Result, bool) {
			cell, err, ok := next()
			if !ok || err != nil {
				return query.Result{Error: err}, ok
			}
			return query.Result{Entry: d.entry(q, cell)}, true
		},
		Close: func() error { stop(); return nil },
	})
	rest := q
	rest.Prefix = ""
	if inKeyOrder(q) {
		rest.Orders = nil
	}
	return query.ResultsReplaceQuery(query.NaiveQueryApply(rest, all), q)
}

func (d *Datastore) entry(q query.Query, cell kv.Cell) query.Entry {
	e := query.Entry{Key: cell.Key[len(d.prefix):], Size: -1}
	if !q.KeysOnly {
		e.Value = cell.Value
	}
	if !q.KeysOnly || q.ReturnsSizes {
		e.Size = len(cell.Value)
	}
	if q.ReturnExpirations {
		e.Expiration = cell.Expires
	}
	return e
}
