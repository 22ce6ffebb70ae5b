package redis

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

// goRedisTimeout is how long go-redis waits before it sends a pipeline again.
const goRedisTimeout = 5 * time.Second

func TestGoRedisNeverSendsAPipelineTwice(t *testing.T) {
	stall := func(d time.Duration) func(*memoryCluster) { return func(c *memoryCluster) { c.stall(d) } }
	slow := func(c *memoryCluster) { c.setDelay(5 * time.Millisecond) }
	for name, tc := range map[string]struct {
		fault         func(*memoryCluster)
		before, after string // Commands around the counters.
		between       string // Commands after each EXPIRE.
		counters      int
		expire        bool // Each INCR is followed by an EXPIRE.
	}{
		"INCR and EXPIRE":              {fault: stall(6 * time.Second), counters: 8, expire: true},
		"a slow GET behind the writes": {fault: stall(30 * time.Second), counters: 8, after: "GET a,GET b,GET c,GET d"},
		"a slow MGET before them":      {fault: stall(6 * time.Second), counters: 8, before: "MGET a b c d"},
		"WATCH before them":            {fault: stall(6 * time.Second), counters: 8, before: "WATCH a b c d"},
		"scans behind them":            {fault: stall(6 * time.Second), counters: 8, after: "DBSIZE,KEYS *,SCAN 0"},
		"a flush before them":          {fault: stall(6 * time.Second), counters: 8, before: "FLUSHDB"},
		"a transaction behind them":    {fault: stall(6 * time.Second), counters: 8, after: "MULTI,SET a 1,SET b 1,EXEC"},
		"more than one read takes in":  {fault: stall(6 * time.Second), counters: 1500},
		"no stall, but too much to do": {fault: slow, counters: 400, expire: true, between: "PING"},
	} {
		t.Run(name, func(t *testing.T) {
			inMemoryCluster(t, func(t *testing.T, c *memoryCluster) {
				ctx, pipe := t.Context(), c.goRedis().Pipeline()
				queue := func(commands string) {
					for command := range strings.FieldsFuncSeq(commands, func(r rune) bool { return r == ',' }) {
						var args []any
						for arg := range strings.FieldsSeq(command) {
							args = append(args, arg)
						}
						pipe.Do(ctx, args...)
					}
				}
				keys, replies := make([]string, tc.counters), make([]*goredis.IntCmd, tc.counters)
				queue(tc.before)
				for i := range keys {
					keys[i] = "counter/" + strconv.Itoa(i)
					if replies[i] = pipe.Incr(ctx, keys[i]); tc.expire {
						pipe.Expire(ctx, keys[i], time.Hour)
						queue(tc.between)
					}
				}
				queue(tc.after)

				tc.fault(c)
				began := time.Now()
				_, _ = pipe.Exec(ctx) // Each command has its own error.
				if took := time.Since(began); took >= goRedisTimeout {
					t.Errorf("the pipeline took %v", took)
				}
				c.stall(0)
				time.Sleep(30 * time.Second)

				cells, err := c.dbs[1].GetMany(ctx, keys)
				must(t, err)
				for i, r := range replies {
					code, _, _ := strings.Cut(fmt.Sprint(r.Err()), " ")
					switch got := code + " " + string(cells[i].Value); got {
					case "<nil> 1", "UNKNOWNOUTCOME 1", "UNKNOWNOUTCOME ", "UNAVAILABLE ":
					default:
						t.Fatalf("the reply was %v, and the counter is %q", r, cells[i].Value)
					}
				}
			})
		})
	}
}

func TestTheBudgetSparesOtherWork(t *testing.T) {
	inMemoryCluster(t, func(t *testing.T, c *memoryCluster) {
		w := c.rawClient()

		// A bulk load goes on for as long as it makes progress.
		c.setDelay(5 * time.Millisecond)
		var load []string
		for i := range 400 {
			load = append(load, fmt.Sprintf("SET k%d v => +OK", i), fmt.Sprintf("EXPIRE k%d 1000 => :1", i), "PING => +PONG") // PING ends a batch.
		}
		began := time.Now()
		if w.script(load...); time.Since(began) < goRedisTimeout {
			t.Fatal("the load is too short to outlast one budget")
		}

		// Reads outwait a stall, also right after a write.
		w.script("SET k v => +OK")
		c.stall(6 * time.Second)
		w.script("MGET a b c d => *[$-1 $-1 $-1 $-1]", "GET a => $-1")

		// The time that a command takes to arrive does not count.
		w.send("SET k v\r\nSET slow")
		time.Sleep(10 * time.Second)
		w.send(" v\r\n")
		w.expect("the first SET", "+OK")
		w.expect("the slow SET", "+OK")

		// Nor does the time that the client takes to read its replies.
		w.send(encode("SET", "long", strings.Repeat("x", 64<<10)))
		w.expect("a long SET", "+OK")
		const gets = 20 // More than the network holds.
		w.send(strings.Repeat("GET long\r\n", gets) + "MSET k v\r\n")
		time.Sleep(10 * time.Second)
		for range gets {
			w.reply()
		}
		w.expect("the MSET after the long replies", "+OK")

		// On a connection that many callers share, each command has its own time.
		c.stall(6 * time.Second)
		const commands = 200
		for range commands {
			w.send("INCR shared\r\n")
			time.Sleep(50 * time.Millisecond)
		}
		for range commands - 1 {
			w.reply()
		}
		w.expect("an INCR after the stall", ":...")
	})
}
