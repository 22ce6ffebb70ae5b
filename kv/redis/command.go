package redis

import (
	"fmt"
	"iter"
	"strings"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/redis/internal/resp"
)

// A command has local or apply. It may also have show or op, which say the same
// as apply in a form that needs no transaction. None of them writes a reply and
// then returns an error.
type command struct {
	name  string
	arity int // The number of arguments, with the name; if negative, the least.
	keys  keySpec
	flags flags

	// local runs a command that can be no part of a transaction.
	local func(c *conn, args [][]byte) error
	// apply runs the command in a transaction. Its error is only its reply.
	apply func(t *txn, args [][]byte) error
	// show gives the reply when the only argument is a key to read.
	show func(w *resp.Writer, c kv.Cell)
	// op returns the command as one write, and what replies to its result. That
	// is nil if these arguments take a transaction, or are wrong.
	op func(args [][]byte) (kv.Op, func(*resp.Writer, kv.Result))
}

type flags uint8

const (
	writes      flags = 1 << iota
	blind             // It mostly does not read its keys, so they are not read in advance.
	beforeAuth        // It needs no token.
	neverQueued       // It runs at once, even inside MULTI.
	notInMulti        // It could not be atomic with the rest, or would change how they are answered.
)

func (c *command) is(f flags) bool { return c.flags&f != 0 }

// A keySpec says which arguments are keys: from the first, every step-th.
type keySpec struct {
	step int // Zero: there are none.
	many bool
}

func (k keySpec) of(args [][]byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for i := 1; k.step > 0 && i < len(args); i += k.step {
			if !yield(args[i]) || !k.many {
				return
			}
		}
	}
}

// checkSizes refuses what the DB would, before it can spoil a batch or a
// transaction for other commands.
func (c *command) checkSizes(args [][]byte) error {
	for key := range c.keys.of(args) {
		if len(key) == 0 {
			return fmt.Errorf("%w: the key is empty", kv.ErrInvalid)
		}
		if len(key) > kv.MaxKeyBytes {
			return fmt.Errorf("%w: the key has %d bytes, and the limit is %d (4 KiB)", kv.ErrTooLarge, len(key), kv.MaxKeyBytes)
		}
	}
	for _, arg := range args {
		if len(arg) > kv.MaxValueBytes {
			return valueTooLarge(len(arg))
		}
	}
	return nil
}

func newCommands() map[string]*command {
	key, keys, pairs := keySpec{step: 1}, keySpec{step: 1, many: true}, keySpec{step: 2, many: true}
	table := map[string]*command{
		"get":    reader(showValue),
		"strlen": reader(showLength),
		"set":    setter(-3, parseSet),
		"setnx":  setter(3, parseSetNX),
		"setex":  setter(4, parseSetEx("setex", seconds)),
		"psetex": setter(4, parseSetEx("psetex", millis)),
		"getset": setter(3, parseGetSet),
		"getdel": {arity: 2, keys: key, flags: writes, apply: getDel},
		"getex":  {arity: -2, keys: key, flags: writes, apply: getEx},
		"append": {arity: 3, keys: key, flags: writes, apply: appendValue},
		"mget":   {arity: -2, keys: keys, apply: mget},
		"mset":   {arity: -3, keys: pairs, flags: writes | blind, apply: mset},
		"msetnx": {arity: -3, keys: pairs, flags: writes, apply: msetNX},

		"incr":        counter(2, +1),
		"decr":        counter(2, -1),
		"incrby":      counter(3, +1),
		"decrby":      counter(3, -1),
		"incrbyfloat": {arity: 3, keys: key, flags: writes, apply: incrByFloat},

		"del":         {arity: -2, keys: keys, flags: writes, apply: del, op: delOp},
		"unlink":      {arity: -2, keys: keys, flags: writes, apply: del, op: delOp},
		"exists":      {arity: -2, keys: keys, apply: exists, show: showExists},
		"type":        reader(showType),
		"expire":      expirer("expire", seconds),
		"pexpire":     expirer("pexpire", millis),
		"expireat":    expirer("expireat", unixSeconds),
		"pexpireat":   expirer("pexpireat", unixMillis),
		"ttl":         reader(seconds.show),
		"pttl":        reader(millis.show),
		"expiretime":  reader(unixSeconds.show),
		"pexpiretime": reader(unixMillis.show),
		"persist":     {arity: 2, keys: key, flags: writes, apply: persist},

		"scan":     {arity: -2, flags: notInMulti, local: (*conn).scan},
		"keys":     {arity: 2, flags: notInMulti, local: (*conn).listKeys},
		"dbsize":   {arity: 1, flags: notInMulti, local: (*conn).dbSize},
		"flushdb":  {arity: -1, flags: notInMulti | writes, local: (*conn).flushDB},
		"flushall": {arity: -1, flags: notInMulti | writes, local: (*conn).flushDB},

		"multi":   {arity: 1, flags: neverQueued, local: (*conn).begin},
		"exec":    {arity: 1, flags: neverQueued, local: (*conn).exec},
		"discard": {arity: 1, flags: neverQueued, local: (*conn).discard},
		"watch":   {arity: -2, keys: keys, flags: neverQueued, local: (*conn).watch},
		"unwatch": {arity: 1, local: (*conn).unwatch},

		"hello":   {arity: -1, flags: beforeAuth | notInMulti, local: (*conn).hello},
		"auth":    {arity: -2, flags: beforeAuth | notInMulti, local: (*conn).auth},
		"quit":    {arity: -1, flags: beforeAuth | neverQueued, local: (*conn).quit},
		"reset":   {arity: 1, flags: beforeAuth | neverQueued, local: (*conn).reset},
		"ping":    {arity: -1, local: (*conn).ping},
		"echo":    {arity: 2, local: (*conn).echo},
		"select":  {arity: 2, local: (*conn).selectDB},
		"client":  {arity: -2, local: (*conn).client},
		"info":    {arity: -1, local: (*conn).info},
		"time":    {arity: 1, local: (*conn).time},
		"config":  {arity: -2, local: (*conn).config},
		"command": {arity: -1, local: (*conn).command},
	}
	for name, cmd := range table {
		cmd.name = name
	}
	return table
}

// reader makes a command that reads its one argument.
func reader(show func(*resp.Writer, kv.Cell)) *command {
	return &command{arity: 2, keys: keySpec{step: 1}, show: show, apply: func(t *txn, args [][]byte) error {
		show(&t.out, t.get(args[1]))
		return nil
	}}
}

// longestWord has room for the name of any command or option.
const longestWord = 16

// lookup returns nil for an unknown command.
func (s *server) lookup(name []byte) *command {
	var buf [longestWord]byte
	return s.commands[string(lower(&buf, name))]
}

// lower folds a name in buf, without allocating. One too long comes back empty.
func lower(buf *[longestWord]byte, name []byte) []byte {
	if len(name) > len(buf) {
		return nil
	}
	for i, c := range name {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		buf[i] = c
	}
	return buf[:len(name)]
}

// word returns an option or a subcommand in lower case, for a switch.
func word(arg []byte) string { return strings.ToLower(clip(arg)) }
