package redis

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
)

func TestHelloChoosesTheProtocol(t *testing.T) {
	t.Parallel()
	const hello = "[$'server' $'pogokv' $'version' $'7.0.0' $'proto' "
	alone(t).dial(t).script(
		"GET missing => $-1",
		"HELLO 3 SETNAME me => %"+hello+":3 $'id' :1 $'mode' $'standalone' $'role' $'master' $'modules' *0]",
		"GET missing => _",
		"HELLO 4 => -NOPROTO ...",
		"HELLO 2 NOSUCH => -ERR Syntax error in HELLO option 'NOSUCH'",
		"CONFIG GET save APPENDONLY => %[$'appendonly' $'yes' $'save' $'']",
		"INFO persistence => ='txt:# Persistence\r\nloading:0\r\n...",
		"CLIENT GETNAME => $'me'",
		"HELLO 2 => *"+hello+":2 ...",
		"GET missing => $-1",
		"HELLO 3 => %...",
		"MULTI => +OK",
		"RESET => +RESET",
		"CLIENT GETNAME => $-1",
	)
}

func TestAnUnknownCommandGetsOneErrorAndNoMore(t *testing.T) {
	t.Parallel()
	w := alone(t).dial(t)
	w.script(
		"CLIENT SETINFO lib-name test => +OK",
		"CLIENT SETNAME test => +OK",
		"CLIENT MAINT_NOTIFICATIONS on => -ERR unknown subcommand 'MAINT_NOTIFICATIONS'...",
		"GET k => $-1",
		`LPUSH "a\r\n+OK" => -ERR unknown command 'LPUSH', with args beginning with: 'a  +OK' `,
		"COMMAND DOCS => -ERR unknown subcommand...",
		"COMMAND INFO nosuch GET => *[$-1 *[$'get' :2 *[+readonly] :1 :1 :1 *0 *0 *0 *0]]",
		"QUIT => +OK",
	)
	w.expectClosed()
}

func TestAnEmptyValueIsNotAMissingKey(t *testing.T) {
	t.Parallel()
	config := kv.Config{Dir: t.TempDir()}
	for _, first := range []string{`SET e "" => +OK`, "PING => +PONG"} {
		p := start(t, openDB(t, config), Options{})
		p.dial(t).script(first, "GET e => $''", "GET absent => $-1", "MGET e absent => *[$'' $-1]", "EXISTS e => :1")
		must(t, p.db.Close())
	}
}

func TestRedisAndGoShareKeysAndDeadlines(t *testing.T) {
	t.Parallel()
	p := alone(t)
	_, err := p.db.Put(t.Context(), "from/go", []byte("41"), kv.ExpiresAt(time.Unix(4e9, 0)))
	must(t, err)
	w := p.dial(t)
	w.script(
		"INCR from/go => :42", "EXPIRETIME from/go => :4000000000",
		"SET brief v PX 20 => +OK",
		"SET far v EX 9000000000000 => +OK", "EXPIRETIME far => :9223372037",
		"SET far v EX 9223372036854775 => -ERR invalid expire time in 'set' command",
	)
	eventually(t, "the key expires", func() bool { return w.do("GET", "brief").text == "$-1" })
	if _, err := p.db.Get(t.Context(), "brief"); !errors.Is(err, kv.ErrNotFound) {
		t.Errorf("Get of the expired key: %v", err)
	}
}

// Not parallel: under the race detector, copying so much would hold up the clusters of other tests.
func TestWhatIsTooLargeFailsAlone(t *testing.T) {
	w := alone(t, func(l *limits) { l.replyBytes, l.queueBytes = 10_000, 10_000 }).dial(t)
	long := strings.Repeat("x", kv.MaxKeyBytes)
	w.script(
		"SET a 1 => +OK", `SET "" 1 => -ERR invalid input: the key is empty`,
		"SET x"+long+" 1 => -ERR too large: the key has 4097 bytes...", "SET "+long+" 1 => +OK",
		"SET b "+long+" => +OK", "MGET b b b => -ERR too large: the limit of a reply...",
		"MULTI => +OK", "SET a 2 => +QUEUED", "MGET b b b => +QUEUED", "EXEC => -ERR too large...",
		"MULTI => +OK", "SET a 3 => +QUEUED", "MSET b "+long+" c "+long+" d "+long+" => -ERR too large...", "EXEC => -EXECABORT...",
		"KEYS "+long+long+"x => -ERR too large: the limit of a pattern...",
	)
	w.send(encode("SET", "a", strings.Repeat("x", kv.MaxValueBytes+1)))
	w.expect("a long value", "-ERR too large: the value has 8388609 bytes...")

	// The refusal comes before the value is sent, and the value is not run.
	w.send(fmt.Sprintf("*3\r\n$3\r\nSET\r\n$1\r\na\r\n$%d\r\n", maxCommandBytes))
	w.expect("a long command", "-ERR too large: a command may have...")
	w.send(strings.Repeat("DEL a \r\n", maxCommandBytes/8) + "\r\n")

	many := []string{"MSET", "a", "4"}
	for i := range kv.MaxTxKeys {
		many = append(many, strconv.Itoa(i), "")
	}
	w.send(encode(many...))
	w.expect("too many keys", "-ERR too large...")
	w.script("GET a => $'1'", "DBSIZE => :3")
}

func TestExecRunsOnlyIfNothingWatchedHasChanged(t *testing.T) {
	t.Parallel()
	p := alone(t)
	w, other := p.dial(t), p.dial(t)
	for _, c := range []struct{ change, exec string }{
		{"GET k => $-1", "*[:1]"},
		{"SET k 1 => +OK", "*-1"},
		{"SET k 1 => +OK", "*-1"}, // The same value.
		{"SET elsewhere 1 => +OK", "*[:2]"},
		{"EXPIRE k 1000 => :1", "*-1"},
		{"DEL k => :1", "*-1"},
	} {
		w.script("WATCH k => +OK")
		other.script(c.change)
		w.script("WATCH k => +OK", "MULTI => +OK", "INCR runs => +QUEUED", "EXEC => "+c.exec)
	}
	w.script(
		`WATCH k "" => -ERR invalid input...`, "MULTI => +OK", "INCR runs => +QUEUED", "EXEC => *-1",
		"MULTI => +OK", "INCR runs => +QUEUED", "FLUSHDB => -ERR Command not allowed inside a transaction", "EXEC => -EXECABORT...",
		"GET runs => $'2'",
	)
}

func TestScanFindsEachKeyOnceOnAnyConnection(t *testing.T) {
	t.Parallel()
	p := alone(t)
	var ops []kv.Op
	var want []string
	for i := range maxBatch + 500 {
		key := fmt.Sprintf("%c/%04d", 'a'+i%20, i)
		if ops = append(ops, kv.PutOp(key, nil)); key[0] == 'b' && i%100 == 1 {
			want = append(want, "$'"+key+"'")
		}
	}
	_, err := p.db.Batch(t.Context(), ops)
	must(t, err)

	var got []string
	calls := 0
	for cursor := "0"; calls == 0 || cursor != "0"; calls++ {
		w := p.dial(t)
		w.do("SCAN", cursor) // A call may be repeated.
		page := w.do("SCAN", cursor, "MATCH", "b/*01", "COUNT", "50")
		cursor = strings.Trim(page.items[0].text, "$'")
		for _, key := range page.items[1].items {
			got = append(got, key.text)
			w.do("DEL", strings.Trim(key.text, "$'"))
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if calls != 5 {
		t.Errorf("it took %d calls to look at the 230 keys under the prefix", calls)
	}
	p.dial(t).script("SCAN 12345 => -ERR invalid cursor...", "FLUSHDB ASYNC => +OK", "DBSIZE => :0", "SCAN 0 => *[$'0' *0]")
}

func TestCursorsAreBoundedAndASlowScanOutlivesALongOne(t *testing.T) {
	t.Parallel()
	cs := cursors{limit: 100 * cursorOverhead}
	slow := cs.add("slow")
	for range 1000 {
		cs.find(cs.add("long"))
	}
	if key, _ := cs.find(slow); key != "slow" {
		t.Error("the slow scan has lost its cursor")
	}
	for range 1000 {
		cs.add("abandoned")
	}
	if len(cs.byID) > 100 {
		t.Errorf("%d cursors are kept", len(cs.byID))
	}
}

func TestEveryCommandIsDocumented(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/redis.md")
	must(t, err)
	for name := range newCommands() {
		if !regexp.MustCompile("`" + strings.ToUpper(name) + "[` ]").Match(page) {
			t.Errorf("docs/redis.md lacks %s", name)
		}
	}
}

// FuzzCommands sends any words as any command, alone and in a transaction.
func FuzzCommands(f *testing.F) {
	for _, seed := range []string{
		"set k v ex 10 nx get", "getex k pxat 1", "expire k -9223372036854775808 lt", "scan 0 match [ count 1", "hello 3 auth default",
		"client setinfo lib-ver", "config get *", "command info get", "incrbyfloat k 1e3", "msetnx a 1 b", "time", "info all", "watch k",
	} {
		f.Add(seed)
	}
	p := alone(f)
	f.Fuzz(func(t *testing.T, line string) {
		args := strings.Split(line, " ")
		if strings.EqualFold(args[0], "quit") {
			return
		}
		w := p.dial(t)
		command := encode(args...)
		w.send(command + "MULTI\r\n" + command + "EXEC\r\nRESET\r\nECHO end\r\n")
		for range 5 {
			w.reply()
		}
		w.expect(line, "$'end'")
	})
}

func TestWatchAndSelectFailSafelyWhenTooLargeToRead(t *testing.T) {
	t.Parallel()
	w := alone(t).dial(t)
	for _, tooLarge := range []func(name string) string{
		func(name string) string {
			return encode(append([]string{name}, slices.Repeat([]string{"k"}, maxArgs)...)...)
		},
		func(name string) string { return encode(name, strings.Repeat("k", maxCommandBytes)) },
	} {
		w.send(tooLarge("WATCH"))
		w.expect("WATCH", "-ERR too large...")
		w.script("MULTI => +OK", "INCR k => +QUEUED", "EXEC => *-1")
		w.send(tooLarge("SELECT"))
		w.expect("SELECT", "-ERR too large...")
		w.script("INCR k => -ERR no database is selected...", "SELECT 0 => +OK")
	}
}
