package script

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// newMatcher takes the subject and the pattern from the first two arguments.
func (r *run) newMatcher(l *lua.LState) *matcher {
	return &matcher{meter: &r.meter, thread: l, subject: stringArg(l, 1), pattern: stringArg(l, 2)}
}

// searchStart returns the offset that the third argument names.
func searchStart(l *lua.LState, subject string) int {
	return min(max(fromStart(subject, optionalInt(l, 3, 1))-1, 0), len(subject))
}

func (r *run) stringFind(l *lua.LState) int {
	m := r.newMatcher(l)
	from := searchStart(l, m.subject)
	if lua.LVAsBool(l.Get(4)) || !strings.ContainsAny(m.pattern, "^$*+?.([%-") {
		start := m.findPlain(from)
		if start < 0 {
			return push(l, lua.LNil)
		}
		return push(l, lua.LNumber(start+1), lua.LNumber(start+len(m.pattern)))
	}
	start, end := m.find(from, m.takeAnchor())
	if end < 0 {
		return push(l, lua.LNil)
	}
	push(l, lua.LNumber(start+1), lua.LNumber(end))
	if len(m.captures) == 0 {
		return 2
	}
	return 2 + push(l, m.values(start, end)...)
}

// findPlain looks for a long text by its beginning, because one call of strings.Index
// can take as long as the product of the two lengths.
func (m *matcher) findPlain(from int) int {
	head := m.pattern[:min(len(m.pattern), 32)]
	for ; ; from++ {
		i := strings.Index(m.subject[from:], head)
		if i < 0 {
			return -1
		}
		if from += i; strings.HasPrefix(m.subject[from:], m.pattern) {
			return from
		}
		m.work(len(m.pattern))
	}
}

func (r *run) stringMatch(l *lua.LState) int {
	m := r.newMatcher(l)
	start, end := m.find(searchStart(l, m.subject), m.takeAnchor())
	if end < 0 {
		return push(l, lua.LNil)
	}
	return push(l, m.values(start, end)...)
}

func (r *run) stringGmatch(l *lua.LState) int {
	r.charge(functionBytes + entryBytes)
	subject, pattern, from := stringArg(l, 1), stringArg(l, 2), 0
	return push(l, l.NewFunction(func(l *lua.LState) int {
		m := matcher{meter: &r.meter, thread: l, subject: subject, pattern: pattern}
		start, end := m.find(from, false)
		if end < 0 {
			return 0
		}
		from = max(end, start+1)
		return push(l, m.values(start, end)...)
	}))
}

func (r *run) stringGsub(l *lua.LState) int {
	l.CheckTypes(3, lua.LTString, lua.LTNumber, lua.LTTable, lua.LTFunction)
	m := r.newMatcher(l)
	anchored, most := m.takeAnchor(), optionalInt(l, 4, len(m.subject)+1)
	if anchored {
		most = min(most, 1)
	}
	b := buffer{meter: &r.meter}
	count, copied := 0, 0
	for from := 0; count < most; count++ {
		start, end := m.find(from, anchored)
		if end < 0 {
			break
		}
		b.add(m.subject[copied:start])
		m.replace(&b, l.Get(3), start, end)
		copied, from = end, max(end, start+1)
	}
	b.add(m.subject[copied:])
	return push(l, b.value(), lua.LNumber(count))
}

// replace adds what stands for the match from start to end.
func (m *matcher) replace(b *buffer, replacement lua.LValue, start, end int) {
	l, values := m.thread, m.values(start, end)
	var result lua.LValue
	switch replacement.Type() {
	case lua.LTFunction:
		result = callOne(l, replacement, values...)
	case lua.LTTable:
		m.work(end - start)
		result = l.GetTable(replacement, values[0])
	default:
		m.expand(b, toString(replacement), m.subject[start:end], values)
		return
	}
	switch {
	case lua.LVIsFalse(result):
		b.add(m.subject[start:end])
	case lua.LVCanConvToString(result):
		b.add(toString(result))
	default:
		l.RaiseError("invalid replacement value (a %s)", result.Type())
	}
}

// expand adds template, with the whole match for %0 and the captures for %1 to %9.
func (m *matcher) expand(b *buffer, template, whole string, captures []lua.LValue) {
	for {
		text, rest, _ := strings.Cut(template, "%")
		if b.add(text); rest == "" {
			return
		}
		switch c := rest[0]; {
		case c == '0':
			b.add(whole)
		case c < '0' || c > '9':
			b.add(rest[:1])
		case int(c-'1') < len(captures):
			b.add(toString(captures[c-'1']))
		default:
			m.thread.RaiseError("invalid capture index")
		}
		template = rest[1:]
	}
}
