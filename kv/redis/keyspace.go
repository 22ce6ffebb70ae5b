package redis

import (
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
)

// keyPage is how many keys a walk over a whole database reads at a time.
const keyPage = 4096

// storedKeys returns the cells in ranges, without their values. An error is the
// last thing that it yields. Each page is a call of its own to the DB, so that
// a long walk can renew the pipeline's budget. The walk holds up no write, and is no snapshot.
func (c *conn) storedKeys(ranges []kv.Range, pageSize int) iter.Seq2[kv.Cell, error] {
	return func(yield func(kv.Cell, error) bool) {
		for _, r := range ranges {
			for r.End == "" || r.Start < r.End {
				page, err := c.readKeyPage(r, pageSize)
				if err != nil {
					yield(kv.Cell{}, err)
					return
				}
				for _, cell := range page {
					if !yield(cell, nil) {
						return
					}
				}
				if len(page) < pageSize {
					break
				}
				r.Start = page[len(page)-1].Key + "\x00"
			}
		}
	}
}

func (c *conn) readKeyPage(r kv.Range, size int) (page []kv.Cell, err error) {
	err = c.callDB(func(ctx context.Context) error {
		for cell, err := range c.db.Scan(ctx, r, kv.KeysOnly(), kv.Limit(size), kv.NoSnapshot()) {
			if err != nil {
				return err
			}
			page = append(page, cell)
		}
		return nil
	})
	c.budget.advance(len(page))
	return page, err
}

// countKeys returns how many keys a database has, and how many of them expire.
func (c *conn) countKeys(d database) (keys, expiring int64, err error) {
	for cell, err := range c.storedKeys(d.ranges(), keyPage) {
		if err != nil {
			return 0, 0, err
		}
		keys++
		if !cell.Expires.IsZero() {
			expiring++
		}
	}
	return keys, expiring, nil
}

// keysAtOneMoment is storedKeys for the selected database's keys in bounds, as a snapshot.
func (c *conn) keysAtOneMoment(bounds kv.Range) iter.Seq2[kv.Cell, error] {
	return func(yield func(kv.Cell, error) bool) {
		scanner, pager := front.ScannerOf(c.db), front.NewPager(c.database.query(cell.ScanFirst, bounds))
		defer pager.End(c.dbCtx, scanner)
		for !pager.Done() {
			var page []cell.Item
			err := c.callDB(func(ctx context.Context) (err error) {
				page, err = pager.Next(ctx, scanner)
				return err
			})
			if c.budget.advance(len(page)); err != nil {
				yield(kv.Cell{}, err)
				return
			}
			for i := range page {
				if !yield(kv.Cell{Key: page[i].Key}, nil) {
					return
				}
			}
		}
	}
}

func (c *conn) dbSize([][]byte) error {
	return c.callDB(func(ctx context.Context) error {
		page, err := front.ScannerOf(c.db).Scan(ctx, c.database.query(cell.ScanCount, kv.Range{}))
		if err == nil {
			c.out.Int(int64(page.Count))
		}
		return err
	})
}

// keyspaceInfo returns the Keyspace section of INFO.
func (c *conn) keyspaceInfo() (string, error) {
	var section strings.Builder
	section.WriteString("# Keyspace\r\n")
	for d := range database(databases) {
		keys, expiring, err := c.countKeys(d)
		if err != nil {
			return "", err
		}
		if keys > 0 {
			fmt.Fprintf(&section, "db%d:keys=%d,expires=%d,avg_ttl=0\r\n", d, keys, expiring)
		}
	}
	return section.String(), nil
}

func (c *conn) flushDB(args [][]byte) error { return c.flush(args, c.database.ranges()) }

func (c *conn) flushAll(args [][]byte) error {
	var ranges []kv.Range
	for d := range database(databases) {
		ranges = append(ranges, d.ranges()...)
	}
	return c.flush(args, ranges)
}

func (c *conn) flush(args [][]byte, ranges []kv.Range) error {
	if len(args) > 2 || len(args) == 2 && word(args[1]) != "sync" && word(args[1]) != "async" {
		return errSyntax
	}
	c.audit(word(args[0]), "database", int(c.database))
	err := c.callDBAtLength(func(ctx context.Context) error {
		_, err := c.db.DeleteRanges(ctx, ranges...)
		return err
	})
	if err != nil {
		return err
	}
	return c.ok()
}

// audit logs who is about to do something that affects many keys or clients.
func (c *conn) audit(action string, details ...any) {
	c.log.Info("audit", append([]any{"action", action, "token", c.token.Name, "client", c.transport.socket.RemoteAddr().String()}, details...)...)
}
