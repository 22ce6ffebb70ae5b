package redis

import (
	"errors"
	"fmt"
	"time"

	"github.com/pogokv/pogokv/kv/redis/internal/number"
	"github.com/pogokv/pogokv/kv/redis/internal/resp"
	"github.com/pogokv/pogokv/kv/redis/internal/script"
)

// evalCommand makes a command of the EVAL family. find returns the script that args[1] stands for.
func evalCommand(f flags, find func(c *conn, arg []byte) (*script.Script, error)) *command {
	return &command{arity: -3, flags: f | runsScript, apply: func(t *txn, args [][]byte) error {
		keys, rest, err := splitScriptArgs(args)
		if err != nil {
			return err
		}
		s, err := find(t.conn, args[1])
		if err != nil {
			return err
		}
		t.runScript(s, keys, rest)
		return nil
	}}
}

func splitScriptArgs(args [][]byte) (keys, rest [][]byte, err error) {
	switch n, ok := number.Int(args[2]); {
	case !ok:
		return nil, nil, errNotInteger
	case n < 0:
		return nil, nil, replyError("ERR Number of keys can't be negative")
	case n > int64(len(args)-3):
		return nil, nil, replyError("ERR Number of keys can't be greater than number of args")
	default:
		return args[3 : 3+n], args[3+n:], nil
	}
}

// runScript writes the script's reply. As in Redis, an error that the script raises is
// its reply, and its writes so far stand. Passing a bound fails the whole transaction.
func (t *txn) runScript(s *script.Script, keys, args [][]byte) {
	eval, replies := t.call, t.out
	client := scriptClient{
		txn:      t,
		conn:     &conn{server: t.conn.server, db: t.conn.db, token: t.conn.token, database: eval.database, script: t},
		readOnly: s.NoWrites || !eval.cmd.is(writes),
	}
	t.out = resp.Writer{} // For the replies that the script gets.
	err := t.conn.scripts.engine.Run(t.ctx, script.Request{
		Script: s, Keys: keys, Args: args, Call: client.call, TimeLeft: &eval.scriptTime,
	}, &replies)
	t.out = replies
	switch {
	case t.err != nil:
	case errors.Is(err, script.ErrTime):
		t.err = fmt.Errorf("%w after %v; nothing was applied", err, t.conn.limits.scriptTime)
	case err != nil:
		t.err = fmt.Errorf("%w; nothing was applied", err)
	}
}

// A scriptClient runs the commands of a script, within the script's transaction.
type scriptClient struct {
	txn *txn
	// conn has the caller's rights and no socket. A SELECT changes only its database.
	conn     *conn
	readOnly bool
}

func (s scriptClient) call(args [][]byte) (reply []byte, waited time.Duration, err error) {
	before := s.txn.waited
	reply, err = s.run(args)
	return reply, s.txn.waited - before, err
}

func (s scriptClient) run(args [][]byte) ([]byte, error) {
	t := s.txn
	t.out.Reset()
	switch cmd, err := s.prepare(args); {
	case err != nil:
		writeError(&t.out, err)
	case cmd.local != nil:
		s.conn.out.Reset()
		s.conn.runLocal(cmd, args)
		t.out.Raw(s.conn.out.Bytes())
	default:
		call := s.conn.newCall(cmd, args)
		t.load(t.appendLikelyReads(nil, &call))
		t.apply(&call)
	}
	if t.failed() {
		return nil, t.err
	}
	return t.out.Bytes(), nil
}

func (s scriptClient) prepare(args [][]byte) (*command, error) {
	switch cmd := s.conn.lookup(args[0]); {
	case cmd == nil:
		return nil, replyError("ERR Unknown Redis command called from script")
	case !cmd.takes(len(args)):
		return nil, replyError("ERR Wrong number of args calling Redis command from script")
	case cmd.is(runsScript), cmd.local != nil && !cmd.is(inScripts):
		return nil, replyError("ERR This Redis command is not allowed from script")
	case s.readOnly && cmd.is(writes):
		return nil, replyError("ERR Write commands are not allowed from read-only scripts.")
	default:
		return cmd, s.conn.prepare(cmd, args)
	}
}
