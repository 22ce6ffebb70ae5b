package script

import (
	"bytes"
	"strconv"
	"strings"
	"time"

	lua "github.com/yuin/gopher-lua"
)

func (r *run) redisLibrary() library {
	// Writes are replicated as their effects and in full, and a script has no log.
	ignore := func(*lua.LState) int { return 0 }
	return library{
		"call":               func(l *lua.LState) int { return r.command(l, true) },
		"pcall":              func(l *lua.LState) int { return r.command(l, false) },
		"error_reply":        r.errorReply,
		"status_reply":       func(l *lua.LState) int { return push(l, r.field(l, "ok", stringArg(l, 1))) },
		"sha1hex":            func(l *lua.LState) int { return push(l, lua.LString(SHA([]byte(stringArg(l, 1))))) },
		"setresp":            r.setResp,
		"replicate_commands": func(l *lua.LState) int { return push(l, lua.LTrue) },
		"set_repl":           ignore,
		"log":                ignore,
	}
}

func addRedisConstants(redis *lua.LTable) {
	redis.RawSetString("REDIS_VERSION", lua.LString("7.0.0"))
	for name, n := range map[string]lua.LNumber{
		"LOG_DEBUG": 0, "LOG_VERBOSE": 1, "LOG_NOTICE": 2, "LOG_WARNING": 3, "REDIS_VERSION_NUM": 7 << 16,
		"REPL_NONE": 0, "REPL_AOF": 1, "REPL_SLAVE": 2, "REPL_REPLICA": 2, "REPL_ALL": 3,
	} {
		redis.RawSetString(name, n)
	}
}

// field returns a table with one key, which is how Lua holds a status or an error.
func (r *run) field(l *lua.LState, key, text string) *lua.LTable {
	r.charge(len(text))
	t := r.newTable(l, 0, true)
	r.store(l, t, lua.LString(key), lua.LString(text))
	return t
}

func (r *run) errorReply(l *lua.LState) int {
	text := strings.TrimPrefix(stringArg(l, 1), "-")
	if !strings.Contains(text, " ") {
		text = "ERR " + text
	}
	return push(l, r.field(l, "err", strings.Trim(text, "\r\n")))
}

func (r *run) setResp(l *lua.LState) int {
	version := intArg(l, 1)
	if version != 2 && version != 3 {
		l.Error(r.field(l, "err", "ERR RESP version must be 2 or 3."), 0)
	}
	r.resp3 = version == 3
	return 0
}

// command is redis.call if raises is set, and otherwise redis.pcall.
func (r *run) command(l *lua.LState, raises bool) int {
	reply := r.send(l)
	value, _ := r.readReply(l, reply)
	if raises && reply[0] == '-' {
		l.Error(value, 0)
	}
	return push(l, value)
}

func (r *run) send(l *lua.LState) (reply []byte) {
	if l.GetTop() == 0 {
		return []byte("-ERR Please specify at least one argument for this redis lib call\r\n")
	}
	args := make([][]byte, l.GetTop())
	for i := range args {
		var text string
		switch v := l.Get(i + 1).(type) {
		case lua.LString:
			text = string(v)
		case lua.LNumber:
			text = formatNumber(float64(v), 17)
		default:
			return []byte("-ERR Lua redis lib command arguments must be strings or integers\r\n")
		}
		r.charge(len(text) + itemBytes)
		args[i] = []byte(text)
	}
	r.timer.Stop()
	reply, waited, err := r.Call(args)
	if err != nil {
		panic(abort{err})
	}
	r.deadline = r.deadline.Add(waited)
	left := time.Until(r.deadline)
	if left <= 0 {
		panic(abort{ErrTime})
	}
	r.timer.Reset(left)
	return reply
}

// readReply converts the first reply in RESP2. For the commands that a script can
// call, RESP3 differs from that only in its null.
func (r *run) readReply(l *lua.LState, reply []byte) (value lua.LValue, rest []byte) {
	line, rest, _ := bytes.Cut(reply[1:], []byte("\r\n"))
	switch reply[0] {
	case '+':
		return r.field(l, "ok", string(line)), rest
	case '-':
		return r.field(l, "err", string(line)), rest
	}
	n, _ := strconv.ParseInt(string(line), 10, 64)
	switch {
	case reply[0] == ':':
		return lua.LNumber(n), rest
	case n < 0 && r.resp3:
		return lua.LNil, rest
	case n < 0:
		return lua.LFalse, rest
	case reply[0] == '$':
		r.charge(int(n))
		return lua.LString(rest[:n]), rest[n+2:]
	}
	t := r.newTable(l, int(n), false)
	for i := range int(n) {
		value, rest = r.readReply(l, rest)
		t.RawSetInt(i+1, value)
	}
	return t, rest
}
