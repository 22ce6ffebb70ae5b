package script

import (
	"errors"
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

const spaces = " \t\n\v\f\r"

// formatNumber is C's %g. Lua shows 14 digits.
func formatNumber(n float64, digits int) string {
	switch {
	case math.IsNaN(n):
		return "nan"
	case math.IsInf(n, 1):
		return "inf"
	case math.IsInf(n, -1):
		return "-inf"
	}
	return strconv.FormatFloat(n, 'g', digits, 64)
}

// parseNumber reads a decimal or hexadecimal numeral, as C's strtod does.
func parseNumber(s string) (float64, bool) {
	const longest = 1024
	if s = strings.Trim(s, spaces); len(s) > longest || strings.Contains(s, "_") {
		return 0, false
	}
	if strings.ContainsAny(s, "xX") && !strings.ContainsAny(s, "pP") {
		s += "p0"
	}
	n, err := strconv.ParseFloat(s, 64)
	return n, err == nil || errors.Is(err, strconv.ErrRange)
}

func toNumber(v lua.LValue) (float64, bool) {
	switch v := v.(type) {
	case lua.LNumber:
		return float64(v), true
	case lua.LString:
		return parseNumber(string(v))
	}
	return 0, false
}

// toInt64 drops the fraction. Out of range, it gives what Redis does on x86-64.
func toInt64(n float64) int64 {
	if n >= math.MinInt64 && n < math.MaxInt64 {
		return int64(n)
	}
	return math.MinInt64
}

func toString(v lua.LValue) string {
	if n, ok := v.(lua.LNumber); ok {
		return formatNumber(float64(n), 14)
	}
	return v.String()
}

// push returns the number of values, as a library function must.
func push(l *lua.LState, values ...lua.LValue) int {
	for _, v := range values {
		l.Push(v)
	}
	return len(values)
}

// callOne calls a function for its first result.
func callOne(l *lua.LState, function lua.LValue, args ...lua.LValue) lua.LValue {
	l.Push(function)
	l.Call(push(l, args...), 1)
	result := l.Get(-1)
	l.Pop(1)
	return result
}

// arguments returns those from the given position on. The first is at 1.
func arguments(l *lua.LState, from int) []lua.LValue {
	args := make([]lua.LValue, 0, max(l.GetTop()-from+1, 0))
	for i := from; i <= l.GetTop(); i++ {
		args = append(args, l.Get(i))
	}
	return args
}

func stringArg(l *lua.LState, i int) string {
	if !lua.LVCanConvToString(l.Get(i)) {
		l.TypeError(i, lua.LTString)
	}
	return toString(l.Get(i))
}

func numberArg(l *lua.LState, i int) float64 {
	n, ok := toNumber(l.Get(i))
	if !ok {
		l.TypeError(i, lua.LTNumber)
	}
	return n
}

// intArg keeps its result small enough that sums of a few cannot overflow.
func intArg(l *lua.LState, i int) int {
	const limit = math.MaxInt / 4
	return int(min(max(toInt64(min(numberArg(l, i), limit)), -limit), limit))
}

func optionalInt(l *lua.LState, i, otherwise int) int {
	if l.Get(i) == lua.LNil {
		return otherwise
	}
	return intArg(l, i)
}
