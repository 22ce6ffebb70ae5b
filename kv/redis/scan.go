package redis

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/redis/internal/glob"
	"github.com/pogokv/pogokv/kv/redis/internal/number"
	"github.com/pogokv/pogokv/kv/redis/internal/resp"
)

const errCursor refusal = "ERR invalid cursor"

// A search is what KEYS or one SCAN looks for.
type search struct {
	pattern string
	from    string // The least key to look at.
	count   int    // How many keys to look at; zero means all.
	nothing bool   // It asks for a type that no key has.
}

func (c *conn) scan(args [][]byte) error {
	cursor, err := strconv.ParseUint(clip(args[1]), 10, 64)
	if err != nil {
		return errCursor
	}
	s, err := parseSearch(args[2:])
	if err != nil {
		return err
	}
	if cursor != 0 {
		var ok bool
		if s.from, ok = c.cursors.find(cursor); !ok {
			return errCursor + ": it is too old, or from another node; start again from 0"
		}
	}
	var found keyList
	next, err := c.search(s, &found)
	if err != nil {
		return err
	}
	if cursor = 0; next != "" {
		cursor = c.cursors.add(next)
	}
	c.out.Array(2)
	c.out.Text(strconv.FormatUint(cursor, 10))
	found.write(&c.out)
	return nil
}

func parseSearch(options [][]byte) (search, error) {
	s := search{pattern: "*", count: 10}
	for pair := range slices.Chunk(options, 2) {
		if len(pair) < 2 {
			return s, errSyntax
		}
		switch word(pair[0]) {
		case "match":
			s.pattern = string(pair[1])
		case "type":
			s.nothing = word(pair[1]) != "string"
		case "count":
			n, ok := number.Int(pair[1])
			if !ok {
				return s, errNotInteger
			}
			if n < 1 {
				return s, errSyntax
			}
			s.count = int(min(n, maxScanCount))
		default:
			return s, errSyntax
		}
	}
	return s, nil
}

func (c *conn) listKeys(args [][]byte) error {
	var found keyList
	if _, err := c.search(search{pattern: string(args[1])}, &found); err != nil {
		return err
	}
	found.write(&c.out)
	return nil
}

// search returns the first key that it did not look at, or "" if there is none.
func (c *conn) search(s search, found *keyList) (next string, err error) {
	if len(s.pattern) > maxPatternBytes {
		return "", fmt.Errorf("%w: the limit of a pattern is %d bytes", kv.ErrTooLarge, maxPatternBytes)
	}
	r := kv.Prefix(glob.Prefix(s.pattern))
	if r.Start = max(r.Start, s.from); s.nothing || r.End != "" && r.Start >= r.End {
		return "", nil
	}
	limit, seen := 0, 0
	if s.count > 0 {
		limit = s.count + 1
	}
	for cell, err := range c.db.Scan(c.calling, r, kv.KeysOnly(), kv.Limit(limit)) {
		if err = cmp.Or(err, c.calling.Err()); err != nil {
			return "", err
		}
		if seen++; seen == limit {
			return cell.Key, nil
		}
		if glob.Match(s.pattern, cell.Key) {
			found.add(cell.Key)
		}
		if found.encoded.Len() > c.limits.replyBytes {
			return "", replyTooLarge(c.limits.replyBytes)
		}
	}
	return "", nil
}

// A keyList collects an array whose length is not known in advance.
type keyList struct {
	encoded resp.Writer
	n       int
}

func (l *keyList) add(key string) {
	l.encoded.Text(key)
	l.n++
}

func (l *keyList) write(w *resp.Writer) {
	w.Array(l.n)
	w.Raw(l.encoded.Bytes())
}

func (c *conn) dbSize([][]byte) error {
	n, err := c.db.Count(c.calling, kv.Range{})
	if err == nil {
		c.out.Int(int64(n))
	}
	return err
}

func (c *conn) flushDB(args [][]byte) error {
	if len(args) > 2 || len(args) == 2 && word(args[1]) != "sync" && word(args[1]) != "async" {
		return errSyntax
	}
	if begun, err := c.deleteAll(); err != nil && begun {
		return refusef("UNKNOWNOUTCOME only some keys may have been deleted: %v", err)
	} else if err != nil {
		return err
	}
	return c.ok()
}

// deleteAll also reports whether it came to send any delete.
func (c *conn) deleteAll() (begun bool, err error) {
	var ops []kv.Op
	for cell, err := range c.db.Scan(c.calling, kv.Range{}, kv.KeysOnly()) {
		if err == nil && len(ops) == maxRun {
			_, err = c.db.Batch(c.calling, ops)
			begun, ops = true, ops[:0]
		}
		if err != nil {
			return begun, err
		}
		ops = append(ops, kv.DeleteOp(cell.Key))
	}
	_, err = c.db.Batch(c.calling, ops)
	return true, err
}
