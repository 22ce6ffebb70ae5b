package script

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

func (r *run) stringLibrary() library {
	return library{
		"byte": stringByte, "char": r.stringChar, "format": r.stringFormat, "rep": r.stringRep, "sub": stringSub,
		"find": r.stringFind, "match": r.stringMatch, "gmatch": r.stringGmatch, "gsub": r.stringGsub,
		"len":     func(l *lua.LState) int { return push(l, lua.LNumber(len(stringArg(l, 1)))) },
		"lower":   r.editBytes(changeCase('A', 'a')),
		"upper":   r.editBytes(changeCase('a', 'A')),
		"reverse": r.editBytes(slices.Reverse[[]byte]),
	}
}

// editBytes makes a function that returns an edited copy of its argument.
func (r *run) editBytes(edit func([]byte)) lua.LGFunction {
	return func(l *lua.LState) int {
		s := stringArg(l, 1)
		r.chargeEach(2, len(s))
		b := []byte(s)
		edit(b)
		return push(l, lua.LString(b))
	}
}

// changeCase changes only ASCII letters, since a string need not be text.
func changeCase(from, to byte) func([]byte) {
	return func(b []byte) {
		for i, c := range b {
			if c-from < 26 {
				b[i] = c - from + to
			}
		}
	}
}

// fromStart turns a position that may count from the end of s into one that counts from 1.
func fromStart(s string, position int) int {
	if position < 0 {
		return max(len(s)+position+1, 0)
	}
	return position
}

func substring(s string, first, last int) string {
	first, last = max(fromStart(s, first), 1), min(fromStart(s, last), len(s))
	if first > last {
		return ""
	}
	return s[first-1 : last]
}

func stringSub(l *lua.LState) int {
	return push(l, lua.LString(substring(stringArg(l, 1), intArg(l, 2), optionalInt(l, 3, -1))))
}

func stringByte(l *lua.LState) int {
	first := optionalInt(l, 2, 1)
	s := substring(stringArg(l, 1), first, optionalInt(l, 3, first))
	if len(s) > maxResults {
		l.RaiseError("string slice too long")
	}
	for i := range len(s) {
		l.Push(lua.LNumber(s[i]))
	}
	return len(s)
}

func (r *run) stringChar(l *lua.LState) int {
	r.charge(l.GetTop())
	b := make([]byte, l.GetTop())
	for i := range b {
		n := intArg(l, i+1)
		if n < 0 || n > math.MaxUint8 {
			l.ArgError(i+1, "invalid value")
		}
		b[i] = byte(n)
	}
	return push(l, lua.LString(b))
}

func (r *run) stringRep(l *lua.LState) int {
	s, n := stringArg(l, 1), max(intArg(l, 2), 0)
	r.chargeEach(n, len(s))
	return push(l, lua.LString(strings.Repeat(s, n)))
}

func (r *run) stringFormat(l *lua.LState) int {
	b := buffer{meter: &r.meter}
	for format, arg := stringArg(l, 1), 1; ; {
		text, rest, found := strings.Cut(format, "%")
		if b.add(text); !found {
			return push(l, b.value())
		}
		if strings.HasPrefix(rest, "%") {
			b.add("%")
			format = rest[1:]
			continue
		}
		var d directive
		d, format = parseDirective(l, rest)
		arg++
		d.write(l, &b, arg)
	}
}

// A directive is what follows a % in a format, as in C's printf.
type directive struct {
	flags            string
	width, precision int // The precision is -1 if there is none.
	verb             byte
}

func parseDirective(l *lua.LState, s string) (d directive, rest string) {
	take := func(set string, most int) string {
		n := len(s) - len(strings.TrimLeft(s, set))
		if n > most {
			l.RaiseError("invalid format (width or precision too long)")
		}
		taken := s[:n]
		s = s[n:]
		return taken
	}
	d.flags, d.precision = take("-+ #0", 5), -1
	d.width, _ = strconv.Atoi(take("0123456789", 2))
	if take(".", 1) != "" {
		d.precision, _ = strconv.Atoi(take("0123456789", 2))
	}
	if s == "" {
		l.RaiseError("invalid option '%c' to 'format'", '%')
	}
	d.verb = s[0]
	return d, s[1:]
}

func (d directive) write(l *lua.LState, b *buffer, arg int) {
	spec := "%" + d.flags
	if d.width > 0 {
		spec += strconv.Itoa(d.width)
	}
	if d.precision < 0 && (d.verb == 'g' || d.verb == 'G') {
		d.precision = 6
	}
	if d.precision >= 0 {
		spec += "." + strconv.Itoa(d.precision)
	}
	switch d.verb {
	case 'd', 'i':
		b.add(fmt.Sprintf(spec+"d", toInt64(numberArg(l, arg))))
	case 'u':
		b.add(fmt.Sprintf(spec+"d", uint64(toInt64(numberArg(l, arg)))))
	case 'o', 'x', 'X':
		b.add(fmt.Sprintf(spec+string(d.verb), uint64(toInt64(numberArg(l, arg)))))
	case 'e', 'E', 'f', 'g', 'G':
		if n := numberArg(l, arg); math.IsInf(n, 0) || math.IsNaN(n) {
			d.pad(b, formatNumber(n, 0))
		} else {
			b.add(fmt.Sprintf(spec+string(d.verb), n))
		}
	case 'c':
		d.pad(b, string([]byte{byte(intArg(l, arg))}))
	case 's':
		s := stringArg(l, arg)
		if d.precision >= 0 {
			s = s[:min(len(s), d.precision)]
		}
		d.pad(b, s)
	case 'q':
		b.addQuoted(stringArg(l, arg), luaEscape)
	default:
		l.RaiseError("invalid option '%%%c' to 'format'", d.verb)
	}
}

// pad counts bytes, where fmt would count characters.
func (d directive) pad(b *buffer, s string) {
	before, after := strings.Repeat(" ", max(d.width-len(s), 0)), ""
	if strings.Contains(d.flags, "-") {
		before, after = after, before
	}
	b.add(before)
	b.add(s)
	b.add(after)
}

func luaEscape(c byte) string {
	switch c {
	case '"', '\\', '\n':
		return `\` + string(c)
	case '\r':
		return `\r`
	case 0:
		return `\000`
	}
	return ""
}

// addQuoted adds s in double quotes. escape returns "" for a byte that stands for itself.
func (b *buffer) addQuoted(s string, escape func(byte) string) {
	b.add(`"`)
	from := 0
	for i := range len(s) {
		if escaped := escape(s[i]); escaped != "" {
			b.add(s[from:i])
			b.add(escaped)
			from = i + 1
		}
	}
	b.add(s[from:])
	b.add(`"`)
}
