package redis

import "github.com/pogokv/pogokv/kv"

const errNotInMulti replyError = "ERR Command not allowed inside a transaction"

// dispatch queues a command for EXEC, adds it to the batch, or runs it alone.
func (c *conn) dispatch(args [][]byte) {
	cmd := c.lookup(args[0])
	if cmd == nil {
		c.reject(unknownCommand(args))
		return
	}
	if err := c.prepare(cmd, args); err != nil {
		c.rejectCommand(cmd, args, err)
		return
	}
	c.budget.hasWrite = c.budget.hasWrite || cmd.is(writes)
	switch {
	case c.multi != nil && !cmd.is(neverQueued):
		c.enqueue(cmd, args)
	case c.sendErr != nil && cmd.onlyReads():
		// Nobody would get the reply.
	case cmd.apply != nil:
		c.addToBatch(cmd, args)
	default:
		c.runBatch()
		c.runLocal(cmd, args)
		c.budget.advance(1)
	}
}

// prepare makes the checks that need no data, in the order in which Redis does.
// It replaces each key in args by its stored key in the selected database.
func (c *conn) prepare(cmd *command, args [][]byte) (err error) {
	switch {
	case !cmd.takes(len(args)):
		return wrongArity(cmd.name)
	case c.db == nil && !cmd.is(beforeAuth):
		return errNoAuth
	case c.token.Access != kv.ReadWrite && cmd.is(writes):
		return readOnlyToken(cmd.name)
	case c.selected() == noDatabase && cmd.usesData():
		return errNoDatabase
	case c.multi != nil && cmd.is(notInMulti):
		return errNotInMulti
	}
	// The DB would refuse a bad key or value too, but together with the whole
	// batch or transaction.
	for i := range cmd.keys.indexes(args) {
		if args[i], err = c.selected().storedKey(args[i]); err != nil {
			return err
		}
		// COPY's second key may be meant for another database.
		if !c.sees(args[i]) && (cmd.name != "copy" || i == 1) {
			return foreignKey(c.token.Name, args[i])
		}
	}
	for _, arg := range args {
		if len(arg) > kv.MaxValueBytes {
			return valueTooLarge(len(arg))
		}
	}
	if cmd.check != nil {
		return cmd.check(c, args)
	}
	return nil
}

// sees reports whether a stored key is within the prefixes of the client's token.
func (c *conn) sees(key []byte) bool { return len(c.token.Prefixes) == 0 || c.token.Sees(string(key)) }

// rejectCommand is reject for a known command.
func (c *conn) rejectCommand(cmd *command, args [][]byte, err error) {
	switch {
	case cmd.name == "exec" && !cmd.takes(len(args)):
		c.multi, c.watched = nil, watchList{}
		err = replyError("EXECABORT Transaction discarded because of: wrong number of arguments for 'exec' command")
	case cmd.name == "watch" && len(args) == 1:
		// It names no key, so it leaves none unguarded.
	default:
		c.noteFailure(args[0])
	}
	c.reject(err)
}

// noteFailure handles a SELECT or WATCH that was not run. The client may already
// have sent commands that rely on it, and those must not run as if it had succeeded.
func (c *conn) noteFailure(name []byte) {
	switch word(name) {
	case "select":
		c.deselect()
	case "watch":
		c.watched.failed = true
	}
}

// reject answers a command that cannot be run at all. Inside MULTI, that aborts
// the transaction.
func (c *conn) reject(err error) {
	c.runBatch()
	if c.multi != nil {
		c.multi.abort()
	}
	writeError(&c.out, err)
}

func (c *conn) runLocal(cmd *command, args [][]byte) {
	if err := cmd.local(c, args); err != nil {
		writeError(&c.out, err)
	}
}
