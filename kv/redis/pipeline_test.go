package redis

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
)

// number returns the value of a reply to GET, which is zero for a missing key.
func (r reply) number() int {
	n, _ := strconv.Atoi(strings.Trim(r.text, "$'"))
	return max(n, 0)
}

func TestAPipelineTakesEffectInOrder(t *testing.T) {
	const rounds = 12
	keys := strings.Fields("a b c d e f g h")
	// Each writer changes the keys from first to last, and each reader looks from last
	// to first. So no key that a reader sees may be behind the one that it saw before.
	for _, format := range []string{"SET %s %d\r\n", "INCR %[1]s\r\n"} {
		inMemoryCluster(t, func(t *testing.T, c *memoryCluster) {
			var wg sync.WaitGroup
			done := make(chan struct{})
			for reader := range 6 {
				w := c.rawClient()
				wg.Go(func() {
					for {
						select {
						case <-done:
							return
						case <-time.After(time.Duration(100+137*reader) * time.Microsecond):
						}
						var looks strings.Builder
						for i := range keys {
							looks.WriteString(encode("GET", keys[len(keys)-1-i]))
						}
						w.send(looks.String())
						seen := make([]int, len(keys))
						for i := range seen {
							if seen[i] = w.reply().number(); i > 0 && seen[i] < seen[i-1] {
								t.Errorf("with %q, a reader saw %v", format, seen[:i+1])
								return
							}
						}
					}
				})
			}
			w := c.rawClient()
			for round := range rounds {
				var writes strings.Builder
				for _, key := range keys {
					fmt.Fprintf(&writes, format, key, round+1)
				}
				w.send(writes.String())
				for range keys {
					w.reply()
				}
			}
			close(done)
			wg.Wait()
			w.script(fmt.Sprintf("GET h => $'%d'", rounds))
		})
	}
}

func TestAPipelineSharesRoundTripsAndSyncs(t *testing.T) {
	inMemoryCluster(t, func(t *testing.T, c *memoryCluster) {
		const delay, rounds = 10 * time.Millisecond, 20
		w := c.rawClient()
		w.script("MSET a 1 b 1 c 1 d 1 e 1 f 1 => +OK")
		c.setDelay(delay)
		var lines []string
		for i := range rounds {
			for _, line := range []string{
				"SET s%d 1 => +OK", "INCR n%d => :1", "EXPIRE n%d 100 => :1", "SET x%d 1 NX => +OK", "GET s%d => $'1'",
				`EVAL "return redis.call('incr', KEYS[1])" 1 e%d => :1`,
			} {
				lines = append(lines, fmt.Sprintf(line, i))
			}
		}
		began := time.Now()
		w.script(lines...)
		if trips := int(time.Since(began) / (2 * delay)); trips > len(lines)/6 {
			t.Errorf("%d commands took %d round trips", len(lines), trips)
		}
	})
}

func TestPipelinesOverBusyCountersAllSucceed(t *testing.T) {
	inMemoryCluster(t, func(t *testing.T, c *memoryCluster) {
		const clients, each = 6, 2
		var others, pipelines sync.WaitGroup
		done := make(chan struct{})
		others.Go(func() { // No transaction could get in between these.
			for tick := time.Tick(500 * time.Microsecond); ; {
				select {
				case <-done:
					return
				case <-tick:
					others.Go(func() { _, _ = c.dbs[1].Add(t.Context(), "busy", 0) })
				}
			}
		})
		for range clients {
			w := c.rawClient()
			pipelines.Go(func() {
				for range each {
					w.script("INCR a => :...", "INCR busy => :...", "INCR b => :...", "INCR c => :...")
				}
			})
		}
		pipelines.Wait()
		close(done)
		others.Wait()
		c.rawClient().script(fmt.Sprintf("GET busy => $'%d'", clients*each), fmt.Sprintf("GET c => $'%d'", clients*each))
	})
}

func TestAPipelineMayBeLargerThanATransaction(t *testing.T) {
	t.Parallel()
	var lines []string
	for i := range 3 {
		lines = append(lines, fmt.Sprintf("SETRANGE k%d %d x => :%d", i, kv.MaxValueBytes-1, kv.MaxValueBytes))
	}
	alone(t).dial(t).script(lines...)
}
