package redis

import (
	"iter"
	"strings"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/redis/internal/resp"
)

// A command has either local or apply. Beside apply it may have readReply or op,
// which do the same without a transaction. A function that returns an error has
// written no reply.
type command struct {
	name  string
	arity int // The number of arguments, counting the name. -N means at least N.
	keys  keySpec
	flags flags

	// check, if set, rejects bad arguments before the command is queued or run.
	check func(c *conn, args [][]byte) error
	// local runs the command on the connection, outside any transaction.
	local func(c *conn, args [][]byte) error
	// apply runs the command in a transaction. An error becomes the command's
	// reply, and the rest of the transaction goes on.
	apply func(t *txn, args [][]byte) error
	// blind, if set, reports whether apply will write its keys without reading them.
	blind func(args [][]byte) bool
	// readReply writes the reply when the only argument is a key to read.
	readReply func(w *resp.Writer, c kv.Cell)
	// op returns the command as one write, and a function that writes its reply.
	// The function is nil if these arguments need a transaction, or are wrong.
	op func(args [][]byte) (kv.Op, func(*resp.Writer, kv.Result))
}

type flags uint8

const (
	writes      flags = 1 << iota // The command can change data.
	runsScript                    // Its keys are those that its script uses.
	inScripts                     // It is local, and yet a script may call it.
	scans                         // It goes through the keys of a database.
	beforeAuth                    // It needs no token.
	neverQueued                   // It runs at once, even inside MULTI.
	notInMulti                    // It could not be atomic with a transaction, or would change how that is answered.
)

func (c *command) is(f flags) bool { return c.flags&f != 0 }

func (c *command) takes(args int) bool { return arityAllows(c.arity, args) }

func arityAllows(arity, args int) bool { return args == arity || arity < 0 && args >= -arity }

func (c *command) usesData() bool { return c.keys.step > 0 || c.is(scans|runsScript) }

// onlyReads reports whether the command reads data and has no effect but its reply.
func (c *command) onlyReads() bool { return (c.apply != nil || c.is(scans)) && !c.is(writes) }

// A keySpec says which arguments of a command are keys.
type keySpec struct {
	step int // From one key to the next. Zero means that there are no keys.
	last int // The position of the last key, or -1 if they go on to the end. The first is at 1.
}

// indexes returns the positions of the keys in args.
func (k keySpec) indexes(args [][]byte) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 1; k.step > 0 && i < len(args); i += k.step {
			if !yield(i) || i == k.last {
				return
			}
		}
	}
}

func newCommands() map[string]*command {
	key, twoKeys, keys, pairs := keySpec{1, 1}, keySpec{1, 2}, keySpec{1, -1}, keySpec{2, -1}
	table := map[string]*command{
		"get":    readCommand(replyValue),
		"strlen": readCommand(replyLength),
		"set":    setCommand(-3, parseSet),
		"setnx":  setCommand(3, parseSetNX),
		"setex":  setCommand(4, parseSetEx("setex", seconds)),
		"psetex": setCommand(4, parseSetEx("psetex", millis)),
		"getset": setCommand(3, parseGetSet),
		"getdel": {arity: 2, keys: key, flags: writes, apply: getDel},
		"getex":  {arity: -2, keys: key, flags: writes, apply: getEx},
		"append": {arity: 3, keys: key, flags: writes, apply: appendValue},
		"mget":   {arity: -2, keys: keys, apply: mget},
		"mset":   {arity: -3, keys: pairs, flags: writes, apply: mset, blind: func([][]byte) bool { return true }},
		"msetnx": {arity: -3, keys: pairs, flags: writes, apply: msetNX},

		"getrange": {arity: 4, keys: key, apply: getRange},
		"setrange": {arity: 4, keys: key, flags: writes, apply: setRange},

		"incr":        counterCommand(2, +1),
		"decr":        counterCommand(2, -1),
		"incrby":      counterCommand(3, +1),
		"decrby":      counterCommand(3, -1),
		"incrbyfloat": {arity: 3, keys: key, flags: writes, apply: incrByFloat},

		"del":         {arity: -2, keys: keys, flags: writes, apply: del, op: delOp},
		"unlink":      {arity: -2, keys: keys, flags: writes, apply: del, op: delOp},
		"exists":      {arity: -2, keys: keys, apply: exists, readReply: replyExists},
		"type":        readCommand(replyType),
		"expire":      expireCommand("expire", seconds),
		"pexpire":     expireCommand("pexpire", millis),
		"expireat":    expireCommand("expireat", unixSeconds),
		"pexpireat":   expireCommand("pexpireat", unixMillis),
		"ttl":         readCommand(seconds.readReply),
		"pttl":        readCommand(millis.readReply),
		"expiretime":  readCommand(unixSeconds.readReply),
		"pexpiretime": readCommand(unixMillis.readReply),
		"persist":     {arity: 2, keys: key, flags: writes, apply: persist},

		"rename":    {arity: 3, keys: twoKeys, flags: writes, apply: rename},
		"renamenx":  {arity: 3, keys: twoKeys, flags: writes, apply: renameNX},
		"copy":      {arity: -3, keys: twoKeys, flags: writes, apply: copyKey},
		"randomkey": {arity: 1, flags: scans | notInMulti, local: (*conn).randomKey},

		"eval":       evalCommand(writes, (*conn).scriptBySource),
		"evalsha":    evalCommand(writes, (*conn).scriptBySHA),
		"eval_ro":    evalCommand(0, (*conn).scriptBySource),
		"evalsha_ro": evalCommand(0, (*conn).scriptBySHA),
		"script":     scriptCommand(),

		"scan":     {arity: -2, flags: scans | notInMulti | inScripts, local: (*conn).scan},
		"keys":     {arity: 2, flags: scans | notInMulti | inScripts, local: (*conn).listKeys},
		"dbsize":   {arity: 1, flags: scans | notInMulti, local: (*conn).dbSize},
		"flushdb":  {arity: -1, flags: scans | notInMulti | writes, local: (*conn).flushDB},
		"flushall": {arity: -1, flags: scans | notInMulti | writes, local: (*conn).flushAll},

		"multi":   {arity: 1, flags: neverQueued, local: (*conn).beginMulti},
		"exec":    {arity: 1, flags: neverQueued, local: (*conn).exec},
		"discard": {arity: 1, flags: neverQueued, local: (*conn).discard},
		"watch":   {arity: -2, keys: keys, flags: neverQueued, local: (*conn).watch},
		"unwatch": {arity: 1, local: (*conn).unwatch},

		"hello":  {arity: -1, flags: beforeAuth | notInMulti, local: (*conn).hello},
		"auth":   {arity: -2, flags: beforeAuth | notInMulti, local: (*conn).auth},
		"quit":   {arity: -1, flags: beforeAuth | neverQueued, local: (*conn).quit},
		"reset":  {arity: 1, flags: beforeAuth | neverQueued, local: (*conn).reset},
		"ping":   {arity: -1, flags: inScripts, local: (*conn).ping},
		"echo":   {arity: 2, flags: inScripts, local: (*conn).echo},
		"select": {arity: 2, flags: inScripts, check: (*conn).checkSelect, local: (*conn).selectDB},
		"client": withSubcommands(nil, map[string]subcommand{
			"id":      {2, (*conn).clientID},
			"info":    {2, (*conn).clientInfo},
			"getname": {2, (*conn).clientGetName},
			"setname": {3, (*conn).clientSetName},
			"setinfo": {4, (*conn).clientSetInfo},
		}),
		"info":   {arity: -1, check: (*conn).checkInfo, local: (*conn).info},
		"time":   {arity: 1, flags: inScripts, local: (*conn).time},
		"config": withSubcommands(nil, map[string]subcommand{"get": {-3, (*conn).configGet}}),
		// There is no COMMAND DOCS: the error makes redis-cli use its built-in help.
		"command": withSubcommands((*conn).commandInfo, map[string]subcommand{
			"count": {2, (*conn).commandCount},
			"info":  {-2, (*conn).commandInfo},
			"list":  {-2, (*conn).commandList},
		}),
	}
	for name, cmd := range table {
		cmd.name = name
	}
	return table
}

// readCommand makes a command that reads its one argument.
func readCommand(readReply func(*resp.Writer, kv.Cell)) *command {
	return &command{arity: 2, keys: keySpec{1, 1}, readReply: readReply, apply: func(t *txn, args [][]byte) error {
		readReply(&t.out, t.get(args[1]))
		return nil
	}}
}

// maxWordBytes has room for the name of any command or option.
const maxWordBytes = 16

// lookup returns nil for an unknown command.
func (s *server) lookup(name []byte) *command {
	var buf [maxWordBytes]byte
	return s.commands[string(lower(&buf, name))]
}

// lower copies name to buf in lower case, without allocating. It returns nil if
// name does not fit.
func lower(buf *[maxWordBytes]byte, name []byte) []byte {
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

// word returns an option or a subcommand in lower case, for comparing.
func word(arg []byte) string { return strings.ToLower(clip(arg)) }
