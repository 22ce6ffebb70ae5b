package redis

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/redis/internal/script"
)

// eval runs a script with no keys, and checks its reply as expect does.
func (w *rawClient) eval(source, want string) {
	w.t.Helper()
	w.send(encode("EVAL", source, "0"))
	w.expect(source, want)
}

func TestScriptsReplyAsInRedis(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("testdata/scripts.lua")
	must(t, err)
	theirs, ours := realRedis(t), alone(t).dial(t)
	compare := func(args ...string) {
		t.Helper()
		if got, want := ours.do(args...).String(), theirs.do(args...).String(); got != want {
			t.Errorf("%q:\n got %.400q\nwant %.400q", args, got, want)
		}
	}
	for _, protocol := range []string{"2", "3"} {
		theirs.do("HELLO", protocol)
		ours.do("HELLO", protocol)
		for line := range strings.Lines(string(text)) {
			compare("EVAL", strings.TrimSpace(line), "2", "a", "b", "3", "010", "text")
		}
	}
	sha := script.SHA([]byte("return 7"))
	for _, args := range [][]string{
		{"EVALSHA", sha, "0"}, {"SCRIPT", "EXISTS", sha, "x"}, {"SCRIPT", "LOAD", "return 7"}, {"SCRIPT", "EXISTS", "x", sha},
		{"EVALSHA", sha, "0"}, {"EVALSHA_RO", strings.ToUpper(sha), "1", "a"}, {"EVALSHA", sha, "1"}, {"EVALSHA", sha, "-1"}, {"EVALSHA", sha, "x"},
		{"SCRIPT", "KILL"}, {"SCRIPT", "FLUSH", "now"}, {"SCRIPT", "FLUSH", "ASYNC"}, {"EVALSHA", sha, "0"},
		{"MULTI"}, {"SCRIPT", "LOAD", "return 7"}, {"EVALSHA", sha, "0"}, {"EVAL", "error('x')", "0"}, {"INCR", "n"}, {"EXEC"},
		{"EVAL", "#!lua flags=no-writes\nreturn redis.call('del', 'n')", "0"}, {"EVAL", "#!lua\nreturn 1", "0"},
		{"EVAL", "#!js\nreturn 1", "0"}, {"EVAL", "#!lua flags=x\n", "0"}, {"EVAL", "#!lua", "0"},
		{"FLUSHALL"}, {"RANDOMKEY"}, {"SET", "a", "1"}, {"RANDOMKEY"}, {"SELECT", "1"}, {"RANDOMKEY"}, {"SET", "b", "1"}, {"RANDOMKEY"},
	} {
		compare(args...)
	}
}

func TestAScriptPastABoundFailsAloneAndAppliesNothing(t *testing.T) {
	t.Parallel()
	p := alone(t)
	w := start(t, p.db, Options{}, func(l *limits) { l.scriptTime = 200 * time.Millisecond }).dial(t)
	const loop = `EVAL "redis.call('set', 'lost', 1) while true do end" 0`
	w.script(
		"INCR n => :1", loop+" => -ERR the script ran out of time...", "INCR n => :2",
		"MULTI => +OK", "INCR n => +QUEUED", loop+" => +QUEUED", "EXEC => -ERR the script ran out of time...",
	)
	w = p.dial(t)
	w.eval("redis.call('set', 'lost', 1) local s = 'x' while true do s = s .. s end", "-ERR the script allocated more than 128 MiB...")
	w.eval("for i = 1, 100 do redis.pcall('setrange', 'lost' .. i, 8e6, 'x') end", "-ERR too large...")
	w.eval("for i = 1, 20000 do pcall(redis.call, 'set', 'lost' .. i, 'x') end", "-ERR too large...")
	w.eval(strings.Repeat(" ", script.MaxSourceBytes+1), "-ERR too large: the script has 65537 bytes...")
	w.eval("return (", "-ERR Error compiling script (new function): user_script...")
	w.script("KEYS * => *[$'n']", "GET n => $'2'")
}

func TestAScriptHasTheRightsAndTheDatabaseOfItsCaller(t *testing.T) {
	t.Parallel()
	p, token := secured(t, Options{}, kv.ReadOnly)
	_, err := p.db.Put(t.Context(), "__redis_db__/1/k", []byte("one"))
	must(t, err)
	p.dial(t).script(
		`EVAL_RO "return 1" 0 => -NOAUTH...`, "AUTH "+token+" => +OK",
		`EVAL "return 1" 0 => -NOPERM...`, "SCRIPT FLUSH => -NOPERM...",
		`EVAL_RO "return redis.call('del', 'k')" 0 => -ERR Write commands are not allowed...`,
		`EVAL_RO "return redis.call('get', KEYS[1])" 1 __redis_db__/1/k => -ERR invalid input: keys that begin with...`,
		`EVAL_RO "return redis.call('hello', 3)" 0 => -ERR This Redis command is not allowed from script...`,
		"MULTI => +OK", `EVAL_RO "return redis.call('get', 'k')" 0 => +QUEUED`, "SELECT 1 => +QUEUED",
		`EVAL_RO "return {KEYS[1], redis.call('get', KEYS[1])}" 1 k => +QUEUED`, "EXEC => *[$-1 +OK *[$'k' $'one']]",
		"SELECT 99 => -ERR...", `EVAL_RO "return 1" 0 => -ERR no database is selected...`,
	)
}

func TestTheScriptCacheForgetsTheLeastRecentlyUsed(t *testing.T) {
	t.Parallel()
	w := alone(t, func(l *limits) { l.scriptBytes = 200 << 10 }).dial(t)
	sha := func(i int) string { return script.SHA([]byte("return " + strconv.Itoa(i))) }
	for i := range 100 {
		w.script(fmt.Sprintf(`EVAL "return %d" 0 => :%[1]d`, i), "EVALSHA "+sha(0)+" 0 => :0")
	}
	w.script("EVALSHA "+sha(1)+" 0 => -NOSCRIPT...", "EVALSHA "+sha(99)+" 0 => :99")
}

func TestScriptsAreTransactionsOverKeysThatTheyDoNotDeclare(t *testing.T) {
	inMemoryCluster(t, func(t *testing.T, c *memoryCluster) {
		const clients, each = 3, 6
		const check = `local n = redis.call('get', 'a')
			for _, key in ipairs{'b', 'c', 'd'} do
				if redis.call('get', key) ~= n then error('a mix of states') end
			end `
		var wg sync.WaitGroup
		for range clients {
			writer, reader := c.goRedis(), c.goRedis()
			wg.Go(func() {
				for range each {
					if err := writer.Eval(t.Context(), check+"for key in ('abcd'):gmatch('.') do redis.call('incr', key) end return 1", nil).Err(); err != nil {
						t.Error(err)
					}
				}
			})
			wg.Go(func() {
				for range each {
					if err := reader.EvalRO(t.Context(), check+"return 1", nil).Err(); err != nil {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
		c.rawClient().script(fmt.Sprintf("MGET a d => *[$'%d' $'%[1]d']", clients*each))
	})
}

func TestWaitingForAKeyIsNotAScriptsTime(t *testing.T) {
	inMemoryCluster(t, func(t *testing.T, c *memoryCluster) {
		w := c.rawClient()
		w.script("MSET a 1 b 1 c 1 d 1 => +OK")
		c.stall(3 * time.Second)
		began := time.Now()
		w.script(`EVAL_RO "for i = 1, 20 do redis.call('get', i) end return 1" 0 => :1`)
		if took := time.Since(began); took <= defaultLimits(0).scriptTime {
			t.Errorf("the script waited for only %v", took)
		}
	})
}

func TestRandomKeyReachesEveryPartOfALargeDatabase(t *testing.T) {
	t.Parallel()
	w := alone(t).dial(t)
	w.script("SET other 1 => +OK", "SELECT 1 => +OK")
	w.eval("for i = 1000, 1999 do redis.call('set', i, '') end", "$-1")
	hundreds := map[string]bool{}
	for range 300 {
		hundreds[w.do("RANDOMKEY").text[:len("$'10")]] = true
	}
	if len(hundreds) != 10 || hundreds["$'ot"] {
		t.Errorf("the keys began with %v", hundreds)
	}
}

func TestScriptsThatListKeysMissNoneThatOthersAdd(t *testing.T) {
	inMemoryCluster(t, func(t *testing.T, c *memoryCluster) {
		const admit = "if #redis.call('keys', 'seat:*') < 3 then redis.call('set', ARGV[1], 1) end return 1"
		var wg sync.WaitGroup
		for i := range 12 {
			client := c.goRedis()
			wg.Go(func() {
				if err := client.Eval(t.Context(), admit, nil, fmt.Sprint("seat:", i)).Err(); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		c.rawClient().script("DBSIZE => :3")
	})
}

func TestAScriptListsOnlyItsDatabaseAndNotWithoutEnd(t *testing.T) {
	t.Parallel()
	w := alone(t).dial(t)
	w.script("SET zero 1 => +OK", "SELECT 1 => +OK", "SET one 1 => +OK")
	w.eval("local own = redis.call('keys', '*') redis.call('select', 0) return {own, redis.call('keys', '*')}", "*[*[$'one'] *[$'zero']]")
	w.eval("redis.call('set', 'lost', 1) while true do redis.pcall('scan', 0) end", "-ERR too large...")
	w.script("KEYS * => *[$'one']")
}
