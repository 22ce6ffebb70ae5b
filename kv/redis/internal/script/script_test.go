package script

import (
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv/redis/internal/resp"
)

func runScript(t testing.TB, source string, limit time.Duration, args ...[]byte) (reply string, err error) {
	t.Helper()
	e := NewEngine(MaxMemoryBytes)
	s, err := e.Compile(t.Context(), []byte(source))
	if err != nil {
		return "", err
	}
	var out resp.Writer
	echo := func(args [][]byte) ([]byte, time.Duration, error) {
		var w resp.Writer
		w.Bulk(args[0])
		return w.Bytes(), 0, nil
	}
	err = e.Run(t.Context(), Request{Script: s, Args: args, Call: echo, TimeLeft: &limit}, &out)
	if len(e.runs)+len(e.largeRuns) > 0 {
		t.Errorf("%s has not given up its turn", source)
	}
	return string(out.Bytes()), err
}

func TestNoScriptOutlastsItsTime(t *testing.T) {
	for _, source := range []string{
		"while true do end",
		"while true do redis.call('x') end",
		"local function f() return f() end f()",
		"while true do pcall(function() while true do end end) end",
		"return xpcall(function() while true do end end, function() return 'caught' end)",
		"return pcall(string.find, ('a'):rep(50), ('a*'):rep(30) .. 'b')",
		"return ('('):rep(1e6):find('%b()')",
		"return ('a'):rep(1e6):gsub('.-b', '')",
		"return ('a'):rep(4e6):find(('a'):rep(2e6) .. 'b', 1, true)",
		"return ('a'):rep(1e6):match('[' .. ('b'):rep(1e6) .. 'a]*c')",
		"table.insert({}, -1e15, 1)",
		"local s, t = ('a'):rep(1e6), {} for i = 1, 1e4 do t[i] = s:sub(1, -1 - i * 7919 % 1e4) end table.sort(t)",
	} {
		if reply, err := runScript(t, source, 20*time.Millisecond); !errors.Is(err, ErrTime) {
			t.Errorf("%s: %.80q, %v", source, reply, err)
		}
	}
}

func TestNoScriptOutgrowsItsMemory(t *testing.T) {
	const big = "local s, t = ('x'):rep(4e6), {} "
	for _, source := range []string{
		"local s = 'x' while true do s = s .. s end",
		"local s = 'x' while true do pcall(function() s = s .. s end) end",
		"return ('x'):rep(1e15)",
		"local t = {} t[6e7] = 1",
		"return {[6e7] = 1}",
		"rawset({}, 6e7, 1)",
		"table.insert({}, 6e7, 1)",
		"setmetatable({}, {__newindex = {}})[6e7] = 1",
		"local t while true do t = {t} end",
		"local t = {} while true do t.next = {} t = t.next end",
		"local f while true do local g = f local function h() return g end f = h end",
		"local t while true do t = {t, unpack({}, 1, 7000)} end",
		big + "for i = 1, 1e3 do t[i] = s end return table.concat(t)",
		big + "for i = 1, 1e3 do t[i] = s end return cjson.encode(t)",
		big + "for i = 1, 1e3 do t[i] = s end return t",
		big + "for i = 1, 1e3 do t[i] = s end return ('%s'):rep(1e3):format(unpack(t))",
		big + "for i = 1, 1e3 do t[i] = s end return redis.pcall(unpack(t))",
		big + "for i = 1, 1e3 do t[i] = select(2, pcall(error, s)) end",
		big + "for i = 1, 1e3 do t[i] = s:upper() end",
		big + "return s:gsub('.', s)",
		"return cjson.decode('[' .. ('{},'):rep(1e6) .. '1]')",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := runScript(t, source, time.Minute)
		runtime.ReadMemStats(&after)
		// This counts garbage too, such as every smaller copy of a buffer that has grown.
		if allocated := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, ErrMemory) || allocated > 6*MaxMemoryBytes {
			t.Errorf("%s: %v, after %d MiB", source, err, allocated>>20)
		}
	}
}

func TestEndlessRecursionIsAnError(t *testing.T) {
	for source, want := range map[string]string{
		"local function f() return 1 + f() end return f()":                         "stack overflow",
		"local function f() return assert(pcall(f)) end return f()":                "stack overflow",
		"local function f() return (('x'):gsub('.', f)) end return f()":            "stack overflow",
		"return setmetatable({}, {__index = function(t, k) return t[k] end}).x":    "stack overflow",
		"local function f(...) return f(1, ...) end return f(unpack({}, 1, 7000))": "overflow",
		"local t = {} t[1] = t return t":                                           "reached lua stack limit",
		"return ('a'):rep(1e4):match(('a?'):rep(1e4))":                             "pattern too complex",
		"return " + strings.Repeat("{", 20_000) + strings.Repeat("}", 20_000):      "too many syntax levels",
		"local t = {} setmetatable(t, {__newindex = t}) t.x = 1":                   "loop in settable",
	} {
		reply, err := runScript(t, source, time.Minute)
		if err != nil {
			reply = err.Error()
		}
		if !strings.Contains(reply, want) {
			t.Errorf("%.80s: %.200q", source, reply)
		}
	}
}

func TestAScriptReachesOnlyWhatIsListed(t *testing.T) {
	const want = "ARGV KEYS _G _VERSION assert bit cjson error getmetatable ipairs math next pairs pcall rawequal rawget rawset " +
		"redis select setmetatable string table tonumber tostring type unpack xpcall"
	reply, err := runScript(t, "local t = {} for k in pairs(_G) do t[#t + 1] = k end table.sort(t) return {ok = table.concat(t, ' ')}", time.Minute)
	if err != nil || reply != "+"+want+"\r\n" {
		t.Errorf("the globals are %q, %v", reply, err)
	}
}

// FuzzLibrary gives any text to the parsers of JSON, patterns and formats.
func FuzzLibrary(f *testing.F) {
	for _, seed := range []string{`{"a":[1,"\ud83d\ude00"]}`, `"\u12`, "^(a[^%]-]*)%b()%f[%w]%1$", "[%", "[^", "%-05.2f %q %"} {
		f.Add([]byte(seed), []byte("a(b) a"))
	}
	f.Fuzz(func(t *testing.T, text, subject []byte) {
		const source = `local text, subject = unpack(ARGV)
			pcall(cjson.decode, text)
			pcall(string.gsub, subject, text, text)
			pcall(string.format, text, 1, subject)
			return cjson.decode(cjson.encode(text)) == text`
		if reply, err := runScript(t, source, time.Second, text, subject); reply != ":1\r\n" && !errors.Is(err, ErrTime) {
			t.Errorf("%q, %v", reply, err)
		}
	})
}
