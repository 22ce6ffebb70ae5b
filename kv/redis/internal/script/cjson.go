package script

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	lua "github.com/yuin/gopher-lua"
)

// encoding/json cannot stand in for cjson: it replaces bytes that are not UTF-8,
// and would allocate without being counted.

const (
	maxJSONDepth = 1000

	jsonEscaped = "\"\\/\b\f\n\r\t"
	jsonEscapes = `"\/bfnrt` // What follows the backslash, for each of jsonEscaped.
)

func (r *run) jsonEncode(l *lua.LState) int {
	b := buffer{meter: &r.meter}
	r.encode(l, &b, l.CheckAny(1), 1)
	return push(l, b.value())
}

func (r *run) encode(l *lua.LState, b *buffer, value lua.LValue, depth int) {
	switch v := value.(type) {
	case lua.LString:
		b.addQuoted(string(v), jsonEscape)
	case lua.LNumber:
		if math.IsInf(float64(v), 0) || math.IsNaN(float64(v)) {
			l.RaiseError("Cannot serialise number: must not be NaN or Inf")
		}
		b.add(toString(v))
	case lua.LBool:
		b.add(v.String())
	case *lua.LTable:
		if depth > maxJSONDepth {
			l.RaiseError("Cannot serialise, excessive nesting (%d)", depth)
		}
		r.encodeTable(l, b, v, depth)
	default:
		if v != lua.LNil && v != r.jsonNull {
			l.RaiseError("Cannot serialise %s: type not supported", v.Type())
		}
		b.add("null")
	}
}

func (r *run) encodeTable(l *lua.LState, b *buffer, t *lua.LTable, depth int) {
	count, length, isArray := 0, lua.LNumber(0), true
	for key := range r.pairs(t) {
		n, ok := key.(lua.LNumber)
		isArray = isArray && ok && n >= 1 && float64(n) == math.Floor(float64(n))
		count, length = count+1, max(length, n)
	}
	if isArray && count > 0 {
		if length > lua.LNumber(max(2*count, 10)) {
			l.RaiseError("Cannot serialise table: excessively sparse array")
		}
		separator := "["
		for i := range int(length) {
			b.add(separator)
			r.encode(l, b, item(t, i+1), depth+1)
			separator = ","
		}
		b.add("]")
		return
	}
	b.add("{")
	separator := ""
	for key, value := range r.pairs(t) {
		if !lua.LVCanConvToString(key) {
			l.RaiseError("Cannot serialise %s: table key must be a number or string", key.Type())
		}
		b.add(separator)
		b.addQuoted(toString(key), jsonEscape)
		b.add(":")
		r.encode(l, b, value, depth+1)
		separator = ","
	}
	b.add("}")
}

func jsonEscape(c byte) string {
	if i := strings.IndexByte(jsonEscaped, c); i >= 0 {
		return `\` + jsonEscapes[i:i+1]
	}
	if c < ' ' || c == 0x7f {
		return fmt.Sprintf(`\u%04x`, c)
	}
	return ""
}

type jsonDecoder struct {
	*run
	thread *lua.LState
	rest   string
	size   int
}

func (r *run) jsonDecode(l *lua.LState) int {
	text := stringArg(l, 1)
	d := jsonDecoder{run: r, thread: l, rest: text, size: len(text)}
	value := d.value(1)
	if d.skipSpace(); d.rest != "" {
		d.fail("the end")
	}
	return push(l, value)
}

func (d *jsonDecoder) fail(expected string) {
	d.thread.RaiseError("Expected %s but found invalid token at character %d", expected, d.size-len(d.rest)+1)
}

func (d *jsonDecoder) skipSpace() { d.rest = strings.TrimLeft(d.rest, " \t\r\n") }

func (d *jsonDecoder) take(token string) (found bool) {
	d.skipSpace()
	d.rest, found = strings.CutPrefix(d.rest, token)
	return found
}

func (d *jsonDecoder) expect(token, name string) {
	if !d.take(token) {
		d.fail(name)
	}
}

func (d *jsonDecoder) value(depth int) lua.LValue {
	switch {
	case d.take(`"`):
		return d.text()
	case d.take("{"):
		return d.table("}", depth)
	case d.take("["):
		return d.table("]", depth)
	case d.take("true"):
		return lua.LTrue
	case d.take("false"):
		return lua.LFalse
	case d.take("null"):
		return d.jsonNull
	}
	rest := strings.TrimLeft(d.rest, "0123456789+-.eE")
	n, ok := parseNumber(d.rest[:len(d.rest)-len(rest)])
	if !ok {
		d.fail("value")
	}
	d.rest = rest
	return lua.LNumber(n)
}

// table reads the rest of an object or an array, up to its closing bracket.
func (d *jsonDecoder) table(closing string, depth int) lua.LValue {
	if depth > maxJSONDepth {
		d.thread.RaiseError("Found too many nested data structures (%d) at character %d", depth, d.size-len(d.rest))
	}
	isObject := closing == "}"
	t := d.newTable(d.thread, 0, isObject)
	for i := 1; !d.take(closing); i++ {
		if i > 1 {
			d.expect(",", "comma or "+closing)
		}
		var key lua.LValue = lua.LNumber(i)
		if isObject {
			d.expect(`"`, "object key string")
			key = d.text()
			d.expect(":", "colon")
		}
		d.store(d.thread, t, key, d.value(depth+1))
	}
	return t
}

// text reads the rest of a string, up to its closing quote.
func (d *jsonDecoder) text() lua.LValue {
	b := buffer{meter: &d.meter}
	for {
		i := strings.IndexAny(d.rest, `"\`)
		if i < 0 || d.rest[i:] == `\` {
			d.fail("the end of the string")
		}
		b.add(d.rest[:i])
		if d.rest = d.rest[i:]; d.rest[0] == '"' {
			d.rest = d.rest[1:]
			return b.value()
		}
		if e := strings.IndexByte(jsonEscapes, d.rest[1]); e >= 0 {
			b.add(jsonEscaped[e : e+1])
			d.rest = d.rest[2:]
			continue
		}
		c := d.codeUnit()
		if utf16.IsSurrogate(c) {
			if c = utf16.DecodeRune(c, d.codeUnit()); c == utf8.RuneError {
				d.fail("a surrogate pair")
			}
		}
		b.add(string(c))
	}
}

func (d *jsonDecoder) codeUnit() rune {
	const length = len(`\u0000`)
	if len(d.rest) < length || !strings.HasPrefix(d.rest, `\u`) {
		d.fail("an escape")
	}
	n, err := strconv.ParseUint(d.rest[2:length], 16, 16)
	if err != nil {
		d.fail("an escape")
	}
	d.rest = d.rest[length:]
	return rune(n)
}
