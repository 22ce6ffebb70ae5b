package redis

import (
	"fmt"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
)

func TestWatchNoticesAKeyThatCameAndWent(t *testing.T) {
	t.Parallel()
	l := listen(t)
	db := openDB(t, kv.Config{Listener: l})
	thin, err := kv.Dial(t.Context(), kv.DialConfig{Addrs: []string{l.Addr().String()}})
	must(t, err)
	t.Cleanup(func() { must(t, thin.Close()) })
	other := start(t, db, Options{}).dial(t)
	for _, w := range []*rawClient{start(t, db, Options{}).dial(t), start(t, thin, Options{}).dial(t)} {
		for _, change := range [][]string{
			{"SET k 1 => +OK", "DEL k => :1"},
			{"SET k 1 => +OK", "SET other 1 => +OK", "DEL k => :1"},
			{"MULTI => +OK", "SET k 1 => +QUEUED", "DEL k => +QUEUED", "EXEC => *[+OK :1]"},
			{"SET k 1 => +OK", "FLUSHDB => +OK"},
		} {
			for _, queued := range []string{"SET ran 1", "GET other", "PING"} {
				w.script("WATCH k => +OK")
				other.script(change...)
				w.script("WATCH k => +OK", "MULTI => +OK", queued+" => +QUEUED", "EXEC => *-1")
			}
		}
		w.script("WATCH k => +OK")
		for i := range 50 {
			other.script(fmt.Sprintf("SET k%d 1 => +OK", i), fmt.Sprintf("DEL k%d => :1", i), "DEL k => :0")
		}
		w.script("MULTI => +OK", "GET ran => +QUEUED", "DEL k => +QUEUED", "EXEC => *[$-1 :0]")
	}
}

// Another node's client creates the key, looks, and deletes the key, at each moment of an
// EXEC in turn. If it saw nothing of the EXEC, that came later and must have been refused.
func TestWatchHoldsUntilTheCommit(t *testing.T) {
	inMemoryCluster(t, func(t *testing.T, c *memoryCluster) {
		w, ran, refused := c.rawClient(), 0, 0
		for i := range 40 {
			key, result := fmt.Sprint("watched", i), fmt.Sprint("result", i)
			w.script("WATCH "+key+" => +OK", "MULTI => +OK", "SET "+result+" 1 => +QUEUED")
			for n := range 8 { // Each of these reads takes its own round trip, after that of the watched key.
				w.script(fmt.Sprintf(`EVAL "return redis.call('get', 'slow%d')" 0 => +QUEUED`, n))
			}
			w.send("EXEC\r\n")
			time.Sleep(time.Duration(i) * 750 * time.Microsecond)
			ctx, db := t.Context(), c.dbs[1+i%2]
			_, err := db.Put(ctx, key, nil)
			must(t, err)
			seen, err := db.GetMany(ctx, []string{result})
			must(t, err)
			must(t, db.Delete(ctx, key))
			switch {
			case w.reply().text == "*-1":
				refused++
			case seen[0].Version == 0:
				t.Fatalf("in round %d, EXEC ran after the key had been created", i)
			default:
				ran++
			}
		}
		if ran == 0 || refused == 0 {
			t.Errorf("%d ran and %d were refused", ran, refused)
		}
	})
}
