package redis

import (
	"maps"
	"slices"
	"strings"
)

// A subcommand is chosen by a command's first argument, as ID is in CLIENT ID.
type subcommand struct {
	arity int // As in command, counting both names.
	run   func(c *conn, args [][]byte) error
}

// withSubcommands makes a command that runs one of subs, or bare if it has no
// arguments. If bare is nil, a subcommand is required.
//
// As in Redis, an unknown subcommand or a wrong number of arguments is rejected
// before the command is queued, and so aborts a transaction.
func withSubcommands(bare func(*conn, [][]byte) error, subs map[string]subcommand) *command {
	cmd := &command{arity: -2}
	if bare != nil {
		cmd.arity = -1
	}
	cmd.check = func(_ *conn, args [][]byte) error {
		if len(args) == 1 {
			return nil
		}
		switch sub, ok := subs[word(args[1])]; {
		case !ok:
			known := cmd.name + " " + strings.Join(slices.Sorted(maps.Keys(subs)), ", ")
			return replyErrorf("ERR unknown subcommand '%s'. PogoKV has %s.", clip(args[1]), strings.ToUpper(known))
		case !arityAllows(sub.arity, len(args)):
			return wrongArity(cmd.name + "|" + word(args[1]))
		}
		return nil
	}
	cmd.local = func(c *conn, args [][]byte) error {
		if len(args) == 1 {
			return bare(c, args)
		}
		return subs[word(args[1])].run(c, args)
	}
	return cmd
}
