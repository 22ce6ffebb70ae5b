package script

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/pogokv/pogokv/kv/redis/internal/resp"
)

const maxReplyDepth = 1000

// writeReply converts what a script has returned, by Redis's rules.
func (r *run) writeReply(out *resp.Writer, value lua.LValue, depth int) {
	const framingBytes = 32
	r.charge(framingBytes)
	switch v := value.(type) {
	case lua.LString:
		out.Text(r.counted(v))
	case lua.LNumber:
		out.Int(toInt64(float64(v)))
	case lua.LBool:
		switch {
		case r.resp3:
			out.Boolean(bool(v))
		case bool(v):
			out.Int(1)
		default:
			out.Null()
		}
	case *lua.LTable:
		if depth == maxReplyDepth {
			out.Error("ERR reached lua stack limit")
		} else if !r.writeScalar(out, v) {
			r.writeCollection(out, v, depth+1)
		}
	default:
		out.Null()
	}
}

// counted charges for the copy of s in the reply.
func (r *run) counted(s lua.LString) string {
	r.charge(len(s))
	return string(s)
}

// writeScalar reports whether t stands for a single value, as {ok = "OK"} does.
func (r *run) writeScalar(out *resp.Writer, t *lua.LTable) bool {
	if text, ok := t.RawGetString("err").(lua.LString); ok {
		out.Error(r.counted(text))
		return true
	}
	if text, ok := t.RawGetString("ok").(lua.LString); ok {
		out.Status(r.counted(text))
		return true
	}
	if n, ok := t.RawGetString("double").(lua.LNumber); ok {
		out.Double(formatNumber(float64(n), 17))
		return true
	}
	if digits, ok := t.RawGetString("big_number").(lua.LString); ok {
		out.BigNumber(r.counted(digits))
		return true
	}
	if verbatim, ok := t.RawGetString("verbatim_string").(*lua.LTable); ok {
		format, hasFormat := verbatim.RawGetString("format").(lua.LString)
		if text, ok := verbatim.RawGetString("string").(lua.LString); ok && hasFormat {
			out.VerbatimAs(string(format), r.counted(text))
			return true
		}
	}
	return false
}

func (r *run) writeCollection(out *resp.Writer, t *lua.LTable, depth int) {
	if entries, ok := t.RawGetString("map").(*lua.LTable); ok {
		out.Map(r.count(entries))
		for key, value := range r.pairs(entries) {
			r.writeReply(out, key, depth)
			r.writeReply(out, value, depth)
		}
		return
	}
	if members, ok := t.RawGetString("set").(*lua.LTable); ok {
		out.Set(r.count(members))
		for key := range r.pairs(members) {
			r.writeReply(out, key, depth)
		}
		return
	}
	n := 0
	for t.RawGetInt(n+1) != lua.LNil {
		n++
	}
	r.work(n)
	out.Array(n)
	for i := range n {
		r.writeReply(out, t.RawGetInt(i+1), depth)
	}
}

func (r *run) count(t *lua.LTable) (n int) {
	for range r.pairs(t) {
		n++
	}
	return n
}
