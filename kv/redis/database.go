package redis

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/redis/internal/number"
)

// A database is one of the key spaces that SELECT chooses between.
//
// Database 0 stores each key as it is, so it has the keys that the Go API sees.
// Database N stores key K as __redis_db__/N/K. Database 0 does not include the
// keys under that prefix.
type database int

const (
	databases      = 16
	reservedPrefix = "__redis_db__/"

	// noDatabase is selected after a SELECT has failed. Some clients go on after
	// that error, and their commands must not reach the wrong database.
	noDatabase database = -1
)

const errNoDatabase replyError = "ERR no database is selected, because SELECT failed; select one from 0 to 15"

func parseDatabase(arg []byte) (database, error) {
	switch n, ok := number.Int(arg); {
	case !ok:
		return noDatabase, errNotInteger
	case n < 0 || n >= databases:
		return noDatabase, replyError("ERR DB index is out of range")
	default:
		return database(n), nil
	}
}

// prefix returns what the database puts before a client's key to store it.
func (d database) prefix() string {
	if d == 0 {
		return ""
	}
	return reservedPrefix + strconv.Itoa(int(d)) + "/"
}

// storedKey returns the key under which the database stores a client's key.
func (d database) storedKey(key []byte) ([]byte, error) {
	prefix := d.prefix()
	switch limit := kv.MaxKeyBytes - len(prefix); {
	case len(key) == 0:
		return nil, fmt.Errorf("%w: the key is empty", kv.ErrInvalid)
	case len(key) > limit:
		return nil, fmt.Errorf("%w: the key has %d bytes, and the limit in database %d is %d", kv.ErrTooLarge, len(key), d, limit)
	case d != 0:
		return append([]byte(prefix), key...), nil
	case len(key) >= len(reservedPrefix) && string(key[:len(reservedPrefix)]) == reservedPrefix:
		return nil, fmt.Errorf("%w: keys that begin with %s are reserved for databases 1 to 15; use SELECT", kv.ErrInvalid, reservedPrefix)
	}
	return key, nil
}

// contains reports whether a stored key belongs to the database.
func (d database) contains(stored string) bool {
	if d == 0 {
		return !strings.HasPrefix(stored, reservedPrefix)
	}
	return strings.HasPrefix(stored, d.prefix())
}

// ranges returns, in order, the ranges of stored keys that make up the database.
func (d database) ranges() []kv.Range {
	if d == 0 {
		reserved := kv.Prefix(reservedPrefix)
		return []kv.Range{{End: reserved.Start}, {Start: reserved.End}}
	}
	// The prefix alone would be the empty key, which no client can name.
	return []kv.Range{{Start: d.prefix() + "\x00", End: kv.Prefix(d.prefix()).End}}
}

// rangesWithin returns the parts of the database's ranges that lie in bounds. Some may be empty.
func (d database) rangesWithin(bounds kv.Range) []kv.Range {
	ranges := d.ranges()
	for i := range ranges {
		ranges[i] = intersect(ranges[i], bounds)
	}
	return ranges
}

// query returns the query for the database's keys in bounds.
func (d database) query(step cell.ScanStep, bounds kv.Range) cell.Query {
	var parts []cell.Range
	for _, r := range d.ranges() {
		parts = append(parts, cell.Range(r))
	}
	all := cell.Join(parts)
	keys := intersect(kv.Range(all.Range), bounds)
	cut := func(edge string) string { return edge[:min(len(edge), kv.MaxKeyBytes+1)] } // No key is longer.
	return cell.Query{Range: cell.Range{Start: cut(keys.Start), End: cut(keys.End)}, Holes: all.Holes, Step: step, KeysOnly: true}
}

// selected returns the database of the next command. Inside MULTI that follows
// the SELECTs that are queued, although they take effect only at EXEC.
func (c *conn) selected() database {
	if c.multi != nil {
		return c.multi.database
	}
	return c.database
}

func (c *conn) deselect() {
	c.database = noDatabase
	if c.multi != nil {
		c.multi.database = noDatabase
	}
}

// checkSelect makes a bad SELECT abort a transaction. Redis would run the rest
// of the transaction in the database that was selected before.
func (c *conn) checkSelect(args [][]byte) error {
	_, err := parseDatabase(args[1])
	return err
}

func (c *conn) selectDB(args [][]byte) (err error) {
	if c.database, err = parseDatabase(args[1]); err != nil {
		return err
	}
	return c.ok()
}
