package script

import (
	"math"
	"reflect"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// concat is the operator .. over all its arguments, from the right.
func (r *run) concat(l *lua.LState) int {
	operands := arguments(l, 1)
	for len(operands) > 1 {
		first := len(operands)
		for first > 0 && lua.LVCanConvToString(operands[first-1]) {
			first--
		}
		if len(operands)-first >= 2 {
			operands = append(operands[:first], r.join(operands[first:]))
			continue
		}
		first = len(operands) - 2
		operands = append(operands[:first], callOperator(l, "__concat", "concatenate", operands[first], operands[first+1]))
	}
	return push(l, operands[0])
}

func (r *run) join(values []lua.LValue) lua.LValue {
	texts := make([]string, len(values))
	for i, v := range values {
		texts[i] = toString(v)
		r.charge(len(texts[i]))
	}
	return lua.LString(strings.Join(texts, ""))
}

// callOperator calls the metamethod of the first operand that has one and is no string.
func callOperator(l *lua.LState, event, verb string, a, b lua.LValue) lua.LValue {
	culprit := a
	for _, operand := range []lua.LValue{a, b} {
		if method := l.GetMetaField(operand, event); method != lua.LNil && operand.Type() != lua.LTString {
			return callOne(l, method, a, b)
		}
	}
	if a.Type() == lua.LTNumber || a.Type() == lua.LTString && b.Type() != lua.LTNumber {
		culprit = b
	}
	l.RaiseError("attempt to %s a %s value", verb, culprit.Type())
	return nil
}

// set is the assignment t[k] = v.
func (r *run) set(l *lua.LState) int {
	object, key, value := l.Get(1), l.Get(2), l.Get(3)
	for range lua.MaxTableGetLoop {
		t, isTable := object.(*lua.LTable)
		handler := l.GetMetaField(object, "__newindex")
		switch {
		case isTable && (handler == lua.LNil || t.RawGet(key) != lua.LNil):
			r.store(l, t, key, value)
			return 0
		case handler == lua.LNil:
			l.RaiseError("attempt to index a %s value", object.Type())
		case handler.Type() == lua.LTFunction:
			callOne(l, handler, object, key, value)
			return 0
		}
		object = handler
	}
	l.RaiseError("loop in settable")
	return 0
}

// key charges for a computed key in a table's constructor, and returns it.
func (r *run) key(l *lua.LState) int {
	r.chargeEach(arrayIndex(l.Get(1)), itemBytes)
	r.charge(arrayBytes)
	return push(l, l.Get(1))
}

// new charges for a function, or a table and its number of fields, and returns it.
func (r *run) new(l *lua.LState) int {
	switch made := l.Get(1).(type) {
	case *lua.LFunction:
		r.charge(functionBytes + entryBytes*len(made.Upvalues))
	case *lua.LTable:
		// The last field may have had any number of values. Nils among them take room
		// too, so only the array itself can say how much.
		fields, items := l.ToInt(2), reflect.ValueOf(made).Elem().FieldByName("array").Len()
		r.charge(tableBytes + 2*entryBytes*min(fields, 1) + entryBytes*fields + itemBytes*items)
	}
	return push(l, l.Get(1))
}

// stringArithmetic returns the metamethods by which strings count as numbers.
// gopher-lua's own conversion would read "010" as octal.
func stringArithmetic() map[string]lua.LGFunction {
	methods := map[string]lua.LGFunction{}
	for event, operate := range map[string]func(a, b float64) float64{
		"__add": func(a, b float64) float64 { return a + b },
		"__sub": func(a, b float64) float64 { return a - b },
		"__mul": func(a, b float64) float64 { return a * b },
		"__div": func(a, b float64) float64 { return a / b },
		"__mod": func(a, b float64) float64 { return a - math.Floor(a/b)*b },
		"__pow": math.Pow,
		"__unm": func(a, _ float64) float64 { return -a },
	} {
		methods[event] = func(l *lua.LState) int {
			left, right := l.Get(1), l.Get(l.GetTop())
			a, aOK := toNumber(left)
			b, bOK := toNumber(right)
			if !aOK || !bOK {
				return push(l, callOperator(l, event, "perform arithmetic on", left, right))
			}
			return push(l, lua.LNumber(operate(a, b)))
		}
	}
	return methods
}
