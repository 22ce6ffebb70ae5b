package script

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

type library = map[string]lua.LGFunction

// openLibraries fills the globals. Of gopher-lua's own functions it takes only
// those of math and the ones named here, none of which allocates or loops.
func (r *run) openLibraries(l *lua.LState) {
	lua.OpenBase(l)
	lua.OpenMath(l)
	l.SetTop(0)
	theirs := r.globals
	r.globals = l.CreateTable(0, 32)
	l.Env, l.G.Global = r.globals, r.globals
	for _, name := range []string{"_VERSION", "assert", "getmetatable", "ipairs", "math", "next", "pairs", "rawequal", "rawget", "select", "type"} {
		r.globals.RawSetString(name, theirs.RawGetString(name))
	}
	l.SetFuncs(r.globals, library{
		"error": raise, "pcall": r.pcall, "xpcall": r.xpcall, "rawset": r.rawSet, "setmetatable": setMetatable,
		"tonumber": baseToNumber, "tostring": baseToString, "unpack": unpack,
	})
	open := func(name string, functions library) *lua.LTable {
		t := l.SetFuncs(l.CreateTable(0, len(functions)), functions)
		r.globals.RawSetString(name, t)
		return t
	}
	open("table", r.tableLibrary())
	open("bit", bitLibrary())
	r.jsonNull = l.NewUserData()
	open("cjson", library{"encode": r.jsonEncode, "decode": r.jsonDecode}).RawSetString("null", r.jsonNull)
	addRedisConstants(open("redis", r.redisLibrary()))

	stringMethods := l.SetFuncs(l.CreateTable(0, 8), stringArithmetic())
	stringMethods.RawSetString("__index", open("string", r.stringLibrary()))
	l.SetMetatable(lua.LString(""), stringMethods)

	if t, ok := r.globals.RawGetString("math").(*lua.LTable); ok {
		l.SetFuncs(t, library{"random": r.mathRandom, "randomseed": r.mathRandomSeed}).RawSetString("huge", lua.LNumber(math.Inf(1)))
	}
	r.globals.RawSetString("_G", r.globals)
	r.globals.RawSetString("KEYS", r.stringList(l, r.Keys))
	r.globals.RawSetString("ARGV", r.stringList(l, r.Args))
	r.globals.Metatable = l.SetFuncs(l.CreateTable(0, 2), library{"__index": missingGlobal, "__newindex": newGlobal})
}

func (r *run) stringList(l *lua.LState, items [][]byte) *lua.LTable {
	t := r.newTable(l, len(items), false)
	for _, item := range items {
		r.charge(len(item))
		t.Append(lua.LString(item))
	}
	return t
}

func missingGlobal(l *lua.LState) int {
	l.RaiseError("Script attempted to access nonexistent global variable '%.128s'", toString(l.Get(2)))
	return 0
}

func newGlobal(l *lua.LState) int {
	l.RaiseError("Attempt to modify a readonly table")
	return 0
}

// raise is error. Every level above zero names the line that called it.
func raise(l *lua.LState) int {
	value, level := l.Get(1), min(optionalInt(l, 2, 1), 1)
	if level == 1 && value.Type() == lua.LTNumber {
		value = lua.LString(toString(value))
	}
	l.Error(value, level)
	return 0
}

func (r *run) rawSet(l *lua.LState) int {
	r.store(l, l.CheckTable(1), l.CheckAny(2), l.CheckAny(3))
	return push(l, l.Get(1))
}

func setMetatable(l *lua.LState) int {
	t := l.CheckTable(1)
	if l.GetMetaField(t, "__metatable") != lua.LNil {
		l.RaiseError("cannot change a protected metatable")
	}
	l.SetMetatable(t, l.CheckAny(2))
	return push(l, t)
}

func baseToNumber(l *lua.LState) int {
	n, ok := toNumber(l.CheckAny(1))
	if base := optionalInt(l, 2, 10); base != 10 {
		if base < 2 || base > 36 {
			l.ArgError(2, "base out of range")
		}
		digits := strings.Trim(stringArg(l, 1), spaces)
		if base == 16 {
			digits = strings.TrimPrefix(digits, "0x")
		}
		whole, err := strconv.ParseUint(digits, base, 64)
		n, ok = float64(whole), err == nil
	}
	if !ok {
		return push(l, lua.LNil)
	}
	return push(l, lua.LNumber(n))
}

func baseToString(l *lua.LState) int {
	if method := l.GetMetaField(l.CheckAny(1), "__tostring"); method != lua.LNil {
		return push(l, callOne(l, method, l.Get(1)))
	}
	return push(l, lua.LString(toString(l.Get(1))))
}

func (r *run) mathRandom(l *lua.LState) int {
	if r.random == nil {
		r.random = rand.New(rand.NewPCG(rand.Uint64(), 0))
	}
	if l.GetTop() == 0 {
		return push(l, lua.LNumber(r.random.Float64()))
	}
	low, high := 1, intArg(l, 1)
	if l.GetTop() > 1 {
		low, high = high, intArg(l, 2)
	}
	if low > high {
		l.ArgError(l.GetTop(), "interval is empty")
	}
	return push(l, lua.LNumber(low+r.random.IntN(high-low+1)))
}

func (r *run) mathRandomSeed(l *lua.LState) int {
	r.random = rand.New(rand.NewPCG(math.Float64bits(numberArg(l, 1)), 0))
	return 0
}

// bitLibrary is LuaBitOp, which works on signed numbers of 32 bits.
func bitLibrary() library {
	arg := func(l *lua.LState, i int) uint32 { return uint32(toInt64(math.RoundToEven(numberArg(l, i)))) }
	unary := func(f func(uint32) uint32) lua.LGFunction {
		return func(l *lua.LState) int { return push(l, lua.LNumber(int32(f(arg(l, 1))))) }
	}
	fold := func(f func(a, b uint32) uint32) lua.LGFunction {
		return func(l *lua.LState) int {
			result := arg(l, 1)
			for i := 2; i <= l.GetTop(); i++ {
				result = f(result, arg(l, i))
			}
			return push(l, lua.LNumber(int32(result)))
		}
	}
	return library{
		"tobit":   unary(func(a uint32) uint32 { return a }),
		"bnot":    unary(func(a uint32) uint32 { return ^a }),
		"bswap":   unary(bits.ReverseBytes32),
		"band":    fold(func(a, b uint32) uint32 { return a & b }),
		"bor":     fold(func(a, b uint32) uint32 { return a | b }),
		"bxor":    fold(func(a, b uint32) uint32 { return a ^ b }),
		"lshift":  fold(func(a, n uint32) uint32 { return a << (n % 32) }),
		"rshift":  fold(func(a, n uint32) uint32 { return a >> (n % 32) }),
		"arshift": fold(func(a, n uint32) uint32 { return uint32(int32(a) >> (n % 32)) }),
		"rol":     fold(func(a, n uint32) uint32 { return bits.RotateLeft32(a, int(n%32)) }),
		"ror":     fold(func(a, n uint32) uint32 { return bits.RotateLeft32(a, -int(n%32)) }),
		"tohex": func(l *lua.LState) int {
			digits, width := strconv.FormatUint(1<<32|uint64(arg(l, 1)), 16), optionalInt(l, 2, 8)
			if width < 0 {
				digits, width = strings.ToUpper(digits), -width
			}
			return push(l, lua.LString(digits[len(digits)-min(width, 8):]))
		},
	}
}
