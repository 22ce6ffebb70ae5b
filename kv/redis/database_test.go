package redis

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
)

func (p port) expectStoredKeys(t *testing.T, want string) {
	t.Helper()
	var keys []string
	for cell, err := range p.db.Scan(t.Context(), kv.Range{}) {
		must(t, err)
		keys = append(keys, cell.Key)
	}
	if got := strings.Join(keys, " "); got != want {
		t.Errorf("the Go API sees %q, want %q", got, want)
	}
}

func TestDatabasesAreApart(t *testing.T) {
	t.Parallel()
	p := alone(t)
	w := p.dial(t)
	for n := range 16 {
		w.script(fmt.Sprintf("SELECT %d => +OK", n), "DBSIZE => :0", "GET A => $-1", fmt.Sprintf("MSET A %d z z => +OK", n))
	}
	w.script("CLIENT INFO => $'id=1 addr="+w.LocalAddr().String()+" laddr="+p.addr+" name= db=15 ...", "CONFIG GET databases => *[$'databases' $'16']")
	for n := range 16 {
		w.script(fmt.Sprintf("SELECT %d => +OK", n), fmt.Sprintf("GET A => $'%d'", n),
			"KEYS * => *[$'A' $'z']", "KEYS _* => *0", "SCAN 0 COUNT 2 => *[$'0' *[$'A' $'z']]", "DBSIZE => :2")
		if n != 0 && n != 10 {
			w.script("FLUSHDB => +OK", "DBSIZE => :0")
		}
	}
	p.expectStoredKeys(t, "A __redis_db__/10/A __redis_db__/10/z z")
	w.script(
		"RESET => +RESET", "GET A => $'0'", "EXPIRE A 1000 => :1",
		"INFO keyspace => $'# Keyspace\r\ndb0:keys=2,expires=1,avg_ttl=0\r\ndb10:keys=2,expires=0,avg_ttl=0\r\n'",
		"FLUSHDB => +OK",
	)
	p.expectStoredKeys(t, "__redis_db__/10/A __redis_db__/10/z")
	w.script("SET A 0 => +OK", "SELECT 3 => +OK", "FLUSHALL => +OK")
	p.expectStoredKeys(t, "")
}

func TestEveryCommandKeepsToItsDatabase(t *testing.T) {
	t.Parallel()
	p := alone(t)
	version, err := p.db.Put(t.Context(), "7", []byte("1234"))
	must(t, err)
	w := p.dial(t)
	for name, cmd := range newCommands() {
		if cmd.keys.step == 0 {
			continue
		}
		args := strings.Fields(name + strings.Repeat(" 7", max(cmd.arity, -cmd.arity)-1))
		w.script("SELECT 1 => +OK", "DEL 7 => :...")
		alone := w.do(args...)
		w.script("DEL 7 => :...", "UNWATCH => +OK", "SELECT 0 => +OK", "MULTI => +OK", "SELECT 1 => +QUEUED")
		w.do(args...)
		if queued := w.do("EXEC"); name != "watch" && queued.items[1].String() != alone.String() || strings.Contains(alone.String(), "123") {
			t.Errorf("%s: %v alone, and %v in a transaction", name, alone, queued)
		}
	}
	if c, err := p.db.Get(t.Context(), "7"); err != nil || c.Version != version {
		t.Errorf("the key of database 0 has changed: %+v, %v", c, err)
	}
}

func TestAScanStaysInItsDatabase(t *testing.T) {
	t.Parallel()
	w := alone(t).dial(t)
	w.script("MSET A 0 z 0 => +OK", "SELECT 1 => +OK", "MSET a 1 b 1 => +OK")
	for database, want := range []string{"$'A' $'z'", "$'a' $'b'"} {
		w.script(fmt.Sprintf("SELECT %d => +OK", database))
		first := w.do("SCAN", "0", "COUNT", "1")
		cursor := strings.Trim(first.items[0].text, "$'")
		second := w.do("SCAN", cursor, "COUNT", "1")
		if got := fmt.Sprint(second.items[0], first.items[1].items[0], second.items[1].items[0]); got != "$'0' "+want {
			t.Errorf("database %d: %s", database, got)
		}
		w.script("SELECT 2 => +OK", "SCAN "+cursor+" => -ERR invalid cursor...")
	}
}

func TestDatabaseZeroCannotReachTheOthersByTheirPrefix(t *testing.T) {
	t.Parallel()
	p := alone(t)
	for _, key := range []string{"__redis_db__", "__redis_db__/1/k", "__redis_db__/other", "__redis_db__0"} {
		_, err := p.db.Put(t.Context(), key, []byte("stored"))
		must(t, err)
	}
	const reserved = " => -ERR invalid input: keys that begin with __redis_db__/ ..."
	p.dial(t).script(
		"GET __redis_db__/1/k"+reserved, "DEL a __redis_db__/1/k"+reserved, "MSET a 1 __redis_db__/1/k 1"+reserved,
		"MULTI => +OK", "SET __redis_db__/1/k 1"+reserved, "EXEC => -EXECABORT...",
		"KEYS __redis_db__/* => *0", "KEYS __* => *[$'__redis_db__' $'__redis_db__0']", "FLUSHDB => +OK",
		"SELECT 1 => +OK", "GET k => $'stored'", "SET __redis_db__/2/k v => +OK", "KEYS * => *[$'__redis_db__/2/k' $'k']",
		"SELECT 2 => +OK", "DBSIZE => :0", "FLUSHALL => +OK",
	)
	p.expectStoredKeys(t, "__redis_db__/other")
}

func TestThePrefixCountsTowardsTheLimitOfAKey(t *testing.T) {
	t.Parallel()
	longest := strings.Repeat("x", 4080)
	alone(t).dial(t).script(
		"SELECT 15 => +OK", "SET "+longest+" 1 => +OK", "KEYS "+longest+" => *[$'"+longest+"']",
		"SET x"+longest+" 1 => -ERR too large: the key has 4081 bytes, and the limit in database 15 is 4080",
		`SET "" 1 => -ERR invalid input: the key is empty`, "DBSIZE => :1",
	)
}

func TestAfterARefusedSelectNoCommandReachesData(t *testing.T) {
	t.Parallel()
	p := alone(t)
	w := p.dial(t)
	w.script("SET 1 kept => +OK")
	const noDatabase = " => -ERR no database is selected..."
	for _, refused := range [][]string{
		{"SELECT 16 => -ERR DB index is out of range"}, {"SELECT -1 => -ERR DB index is out of range"},
		{"SELECT cache => -ERR value is not an integer..."}, {"SELECT => -ERR wrong number..."}, {"SELECT 1 2 => -ERR wrong number..."},
		{"MULTI => +OK", "SELECT 16 => -ERR DB index...", "DEL 1" + noDatabase, "EXEC => -EXECABORT..."},
	} {
		w.script(refused...)
		for name, cmd := range newCommands() {
			if cmd.keys.step > 0 || strings.Contains(" scan keys dbsize flushdb flushall ", " "+name+" ") {
				w.script(name + strings.Repeat(" 1", max(cmd.arity, -cmd.arity)-1) + noDatabase)
			}
		}
		w.script(
			"PING => +PONG", "MULTI => +OK", "SELECT 0 => +QUEUED", "DISCARD => +OK", "DEL 1"+noDatabase,
			"SELECT 0 => +OK", "GET 1 => $'kept'",
		)
	}
	w.script("SELECT 16 => -ERR...", "RESET => +RESET", "GET 1 => $'kept'")
}

func TestASelectInATransactionThatFailsLeavesNoDatabase(t *testing.T) {
	t.Parallel()
	alone(t, func(l *limits) { l.replyBytes = 10 }).dial(t).script(
		"SET k 12345678901 => +OK", "MULTI => +OK", "GET k => +QUEUED", "SELECT 1 => +QUEUED", "EXEC => -ERR too large...",
		"FLUSHDB => -ERR no database is selected...",
	)
}

func TestRightsHoldInEveryDatabase(t *testing.T) {
	t.Parallel()
	p, token := secured(t, Options{}, kv.ReadOnly)
	p.dial(t).script(
		"AUTH wrong => -WRONGPASS...", "SELECT 1 => -NOAUTH...", "AUTH "+token+" => +OK", "GET k => -ERR no database is selected...",
		"SELECT 1 => +OK", "GET k => $-1", "SET k v => -NOPERM...", "FLUSHDB => -NOPERM...", "FLUSHALL => -NOPERM...",
	)
}

func TestAHelloThatFailsChangesNothing(t *testing.T) {
	t.Parallel()
	p, token := secured(t, Options{}, kv.ReadWrite)
	p.dial(t).script(
		"HELLO 3 AUTH default "+token+" NOSUCH => -ERR Syntax error...", "FLUSHDB => -NOAUTH...",
		"HELLO 3 AUTH default "+token+` SETNAME "a b" => -ERR Client names...`, "FLUSHDB => -NOAUTH...",
		"HELLO 3 SETNAME me AUTH default wrong => -WRONGPASS...", "FLUSHDB => -NOAUTH...",
		"AUTH "+token+" => +OK", "CLIENT GETNAME => $-1",
	)
}

func TestLongWalksCrossPagesAndTheReservedPrefix(t *testing.T) {
	t.Parallel()
	p := alone(t)
	var ops []kv.Op
	for i := range 4096 {
		for _, prefix := range []string{"A", "__redis_db__/1/A", "__redis_db__/1/z", "z"} {
			ops = append(ops, kv.PutOp(fmt.Sprint(prefix, i), nil))
		}
	}
	_, err := p.db.Batch(t.Context(), ops)
	must(t, err)
	p.dial(t).script(
		"DBSIZE => :8192", "KEYS *4095 => *[$'A4095' $'z4095']", "FLUSHDB => +OK", "DBSIZE => :0",
		"SELECT 1 => +OK", "DBSIZE => :8192", "FLUSHDB => +OK", "DBSIZE => :0",
	)
}

func TestAFlushBesideMSETLeavesAllOfItsKeysOrNone(t *testing.T) {
	inMemoryCluster(t, func(t *testing.T, c *memoryCluster) {
		ctx, writer, flusher := t.Context(), c.goRedis(), c.goRedis()
		// Database 0 is two ranges, one on each side of the other databases.
		keys := []string{"A", "B", "C", "x", "y", "z"}
		var pairs []any
		for _, key := range keys {
			pairs = append(pairs, key, "v")
		}
		for round := range 40 {
			must(t, writer.MSet(ctx, pairs...).Err())
			flushed := make(chan error)
			go func() { flushed <- flusher.FlushDB(ctx).Err() }()
			time.Sleep(time.Duration(round) * 500 * time.Microsecond)
			must(t, errors.Join(writer.MSet(ctx, pairs...).Err(), <-flushed))
			if left, err := writer.Exists(ctx, keys...).Result(); err != nil || int(left)%len(keys) != 0 {
				t.Fatalf("round %d left %d keys: %v", round, left, err)
			}
		}
	})
}
