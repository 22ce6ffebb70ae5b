package redis

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/redis/internal/glob"
	"github.com/pogokv/pogokv/kv/redis/internal/number"
	"github.com/pogokv/pogokv/kv/redis/internal/resp"
)

const errCursor replyError = "ERR invalid cursor"

// A search is what KEYS or one SCAN looks for.
type search struct {
	pattern string
	from    string // The least stored key to look at.
	count   int    // How many keys to look at; zero means all, at one moment.
	nothing bool   // TYPE names a type other than string, which no key has.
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
		if s.from, ok = c.cursors.find(cursor); !ok || !c.database.contains(s.from) {
			return errCursor + ": it is too old, or from another node or database; start again from 0"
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

// search adds the matching keys of the selected database to found. It returns
// the first stored key that it did not look at, or "" if there is none.
func (c *conn) search(s search, found *keyList) (next string, err error) {
	if len(s.pattern) > maxPatternBytes {
		return "", fmt.Errorf("%w: the limit of a pattern is %d bytes", kv.ErrTooLarge, maxPatternBytes)
	}
	if s.nothing {
		return "", nil
	}
	prefix := c.database.prefix()
	bounds := kv.Prefix(prefix + glob.Prefix(s.pattern))
	bounds.Start = max(bounds.Start, s.from)
	ctx, keys, reserve := c.keySource(bounds, s.count)
	seen := 0
	for cell, err := range keys {
		if err == nil {
			err = ctx.Err() // Matching a page against a long pattern can be slow.
		}
		if err != nil {
			return "", err
		}
		if s.count > 0 && seen == s.count {
			return cell.Key, nil
		}
		seen++
		if key := strings.TrimPrefix(cell.Key, prefix); glob.Match(s.pattern, key) {
			found.add(key)
		}
		if found.encoded.Len() > c.limits.replyBytes {
			return "", replyTooLarge(c.limits.replyBytes)
		}
		if err := reserve(found.encoded.Len()); err != nil {
			return "", err
		}
	}
	return "", nil
}

// keySource returns the keys in bounds for a search that looks at count of them, the search's
// context, and a function that reserves memory for its reply.
func (c *conn) keySource(bounds kv.Range, count int) (context.Context, iter.Seq2[kv.Cell, error], func(bytes int) error) {
	if count > 0 {
		count++ // The extra key is where the next SCAN starts.
	}
	if t := c.script; t != nil {
		return t.ctx, t.keysIn(c.database.rangesWithin(bounds), count), func(bytes int) error {
			t.mayMake(bytes)
			return t.err
		}
	}
	reserve := func(bytes int) error { return c.reserveReplies(c.dbCtx, bytes) }
	if count > 0 {
		return c.dbCtx, c.storedKeys(c.database.rangesWithin(bounds), count), reserve
	}
	return c.dbCtx, c.keysAtOneMoment(bounds), reserve
}

// intersect returns the keys that are in both a and b. If there are none, Start
// is not below End.
func intersect(a, b kv.Range) kv.Range {
	a.Start = max(a.Start, b.Start)
	if a.End == "" || b.End != "" && b.End < a.End {
		a.End = b.End
	}
	return a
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
