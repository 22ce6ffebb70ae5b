package script

import (
	"iter"
	"sort"

	lua "github.com/yuin/gopher-lua"
)

// maxResults is how many values unpack or string.byte may return, as in Redis.
const maxResults = 8000

func (r *run) tableLibrary() library {
	return library{
		"concat": r.tableConcat, "insert": r.tableInsert, "remove": r.tableRemove, "sort": r.tableSort, "maxn": tableMaxN,
		"getn": func(l *lua.LState) int { return push(l, lua.LNumber(l.CheckTable(1).Len())) },
	}
}

func item(t *lua.LTable, i int) lua.LValue { return t.RawGet(lua.LNumber(i)) }

func unpack(l *lua.LState) int {
	t := l.CheckTable(1)
	first, last := optionalInt(l, 2, 1), optionalInt(l, 3, t.Len())
	if last-first >= maxResults {
		l.RaiseError("too many results to unpack")
	}
	for i := first; i <= last; i++ {
		l.Push(item(t, i))
	}
	return max(last-first+1, 0)
}

func (r *run) tableConcat(l *lua.LState) int {
	t, separator := l.CheckTable(1), ""
	if l.Get(2) != lua.LNil {
		separator = stringArg(l, 2)
	}
	b := buffer{meter: &r.meter}
	for i, last := optionalInt(l, 3, 1), optionalInt(l, 4, t.Len()); i <= last; i++ {
		v := item(t, i)
		if !lua.LVCanConvToString(v) {
			l.RaiseError("invalid value (%s) at index %d in table for 'concat'", v.Type(), i)
		}
		if b.add(toString(v)); i < last {
			b.add(separator)
		}
	}
	return push(l, b.value())
}

func (r *run) tableInsert(l *lua.LState) int {
	t := l.CheckTable(1)
	end := t.Len() + 1
	place := end
	switch l.GetTop() {
	case 2:
	case 3:
		place = intArg(l, 2)
	default:
		l.RaiseError("wrong number of arguments to 'insert'")
	}
	for i := end; i > place; i-- {
		r.store(l, t, lua.LNumber(i), item(t, i-1))
	}
	r.store(l, t, lua.LNumber(place), l.Get(-1))
	return 0
}

func (r *run) tableRemove(l *lua.LState) int {
	t := l.CheckTable(1)
	last := t.Len()
	place := optionalInt(l, 2, last)
	if place < 1 || place > last {
		return 0
	}
	r.work(last - place)
	return push(l, t.Remove(place))
}

func (r *run) tableSort(l *lua.LState) int {
	t, less := l.CheckTable(1), l.OptFunction(2, nil)
	items := make([]lua.LValue, t.Len())
	r.chargeEach(len(items), 16)
	for i := range items {
		items[i] = item(t, i+1)
	}
	sort.Slice(items, func(i, j int) bool {
		r.checkTime()
		if less != nil {
			return lua.LVAsBool(callOne(l, less, items[i], items[j]))
		}
		return l.LessThan(items[i], items[j])
	})
	for i, v := range items {
		r.store(l, t, lua.LNumber(i+1), v)
	}
	return 0
}

func tableMaxN(l *lua.LState) int {
	var greatest lua.LNumber
	l.CheckTable(1).ForEach(func(key, _ lua.LValue) {
		if n, ok := key.(lua.LNumber); ok {
			greatest = max(greatest, n)
		}
	})
	return push(l, greatest)
}

// pairs goes through a table in the order of Lua's pairs. One step may pass many
// keys that have been removed, so each checks the time.
func (r *run) pairs(t *lua.LTable) iter.Seq2[lua.LValue, lua.LValue] {
	return func(yield func(key, value lua.LValue) bool) {
		r.checkTime()
		for key, value := t.Next(lua.LNil); key != lua.LNil && yield(key, value); key, value = t.Next(key) {
			r.checkTime()
		}
	}
}
