package script

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

const (
	maxCaptures   = 32
	maxMatchDepth = 200

	noMatch = -1
	// The ends of captures that have none.
	openCapture     = -1
	positionCapture = -2
)

// A matcher matches a Lua pattern by backtracking. That can take exponential
// time, so every step is reported to the meter.
type matcher struct {
	*meter
	thread           *lua.LState
	subject, pattern string
	captures         []capture
	depth            int
}

type capture struct{ start, end int }

// takeAnchor removes a leading ^ from the pattern, and reports whether there was one.
func (m *matcher) takeAnchor() (anchored bool) {
	m.pattern, anchored = strings.CutPrefix(m.pattern, "^")
	return anchored
}

// find returns the first match at or after from. Its end is noMatch if there is none.
func (m *matcher) find(from int, anchored bool) (start, end int) {
	for start = from; start <= len(m.subject); start++ {
		m.captures = m.captures[:0]
		if end = m.match(start, m.pattern); end != noMatch || anchored {
			return start, end
		}
	}
	return 0, noMatch
}

// values returns the captures of the last match, or else the whole of it.
func (m *matcher) values(start, end int) (values []lua.LValue) {
	for _, c := range m.captures {
		switch c.end {
		case openCapture:
			m.thread.RaiseError("unfinished capture")
		case positionCapture:
			values = append(values, lua.LNumber(c.start+1))
		default:
			values = append(values, lua.LString(m.subject[c.start:c.end]))
		}
	}
	if values == nil {
		return []lua.LValue{lua.LString(m.subject[start:end])}
	}
	return values
}

// match returns where a match of p that begins at offset s ends.
func (m *matcher) match(s int, p string) int {
	if m.depth++; m.depth > maxMatchDepth {
		m.thread.RaiseError("pattern too complex")
	}
	defer func() { m.depth-- }()
	for m.work(1); s != noMatch && p != ""; m.work(1) {
		switch {
		case strings.HasPrefix(p, "()"):
			return m.beginCapture(s, p[2:], positionCapture)
		case p[0] == '(':
			return m.beginCapture(s, p[1:], openCapture)
		case p[0] == ')':
			return m.endCapture(s, p[1:])
		case p == "$":
			if s < len(m.subject) {
				return noMatch
			}
			return s
		case strings.HasPrefix(p, "%b"):
			s, p = m.balanced(s, p[2:])
		case strings.HasPrefix(p, "%f"):
			s, p = m.frontier(s, p[2:])
		case len(p) > 1 && p[0] == '%' && isDigit(p[1]):
			s, p = m.repeatCapture(s, int(p[1])-'1'), p[2:]
		default:
			class, rest := m.cutClass(p)
			if rest != "" && strings.Contains("?*+-", rest[:1]) {
				return m.repetition(s, class, rest[0], rest[1:])
			}
			if !m.matchesAt(s, class) {
				return noMatch
			}
			s, p = s+1, rest
		}
	}
	return s
}

func (m *matcher) repetition(s int, class string, operator byte, rest string) int {
	if operator == '-' {
		for ; ; s++ {
			if end := m.match(s, rest); end != noMatch || !m.matchesAt(s, class) {
				return end
			}
		}
	}
	count, least := 0, 0
	for m.matchesAt(s+count, class) && (operator != '?' || count == 0) {
		count++
	}
	if operator == '+' {
		least = 1
	}
	for ; count >= least; count-- {
		if end := m.match(s+count, rest); end != noMatch {
			return end
		}
	}
	return noMatch
}

func (m *matcher) beginCapture(s int, rest string, kind int) int {
	if len(m.captures) == maxCaptures {
		m.thread.RaiseError("too many captures")
	}
	m.captures = append(m.captures, capture{s, kind})
	end := m.match(s, rest)
	if end == noMatch {
		m.captures = m.captures[:len(m.captures)-1]
	}
	return end
}

func (m *matcher) endCapture(s int, rest string) int {
	i := len(m.captures) - 1
	for i >= 0 && m.captures[i].end != openCapture {
		i--
	}
	if i < 0 {
		m.thread.RaiseError("invalid pattern capture")
	}
	m.captures[i].end = s
	end := m.match(s, rest)
	if end == noMatch {
		m.captures[i].end = openCapture
	}
	return end
}

func (m *matcher) repeatCapture(s, i int) int {
	if i < 0 || i >= len(m.captures) || m.captures[i].end == openCapture {
		m.thread.RaiseError("invalid capture index")
	}
	c := m.captures[i]
	if c.end == positionCapture {
		return noMatch
	}
	if m.work(c.end - c.start); !strings.HasPrefix(m.subject[s:], m.subject[c.start:c.end]) {
		return noMatch
	}
	return s + c.end - c.start
}

// balanced matches %bxy, where p begins with xy.
func (m *matcher) balanced(s int, p string) (end int, rest string) {
	if len(p) < 2 {
		m.thread.RaiseError("unbalanced pattern")
	}
	if !strings.HasPrefix(m.subject[s:], p[:1]) {
		return noMatch, ""
	}
	for open := 1; s+1 < len(m.subject); m.work(1) {
		switch s++; m.subject[s] {
		case p[1]:
			if open--; open == 0 {
				return s + 1, p[2:]
			}
		case p[0]:
			open++
		}
	}
	return noMatch, ""
}

// frontier matches %f[set], where p begins with the set.
func (m *matcher) frontier(s int, p string) (end int, rest string) {
	if !strings.HasPrefix(p, "[") {
		m.thread.RaiseError("missing '[' after '%s' in pattern", "%f")
	}
	set, rest := m.cutClass(p)
	var before, here byte
	if s > 0 {
		before = m.subject[s-1]
	}
	if s < len(m.subject) {
		here = m.subject[s]
	}
	if inClass(before, set) || !inClass(here, set) {
		return noMatch, ""
	}
	return s, rest
}

// cutClass splits off the beginning of p that stands for one byte.
func (m *matcher) cutClass(p string) (class, rest string) {
	n := 1
	switch p[0] {
	case '%':
		if n++; len(p) < n {
			m.thread.RaiseError("malformed pattern (ends with '%c')", '%')
		}
	case '[':
		if strings.HasPrefix(p, "[^") {
			n++
		}
		for first := n; n >= len(p) || p[n] != ']' || n == first; n++ {
			if n >= len(p) {
				m.thread.RaiseError("malformed pattern (missing ']')")
			}
			if p[n] == '%' {
				n++
			}
		}
		n++
	}
	m.work(n)
	return p[:n], p[n:]
}

func (m *matcher) matchesAt(s int, class string) bool {
	m.work(len(class))
	return s < len(m.subject) && inClass(m.subject[s], class)
}
