package redis

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	memory "github.com/pogokv/pogokv/kv/internal/base/budget"
)

func smallNode(t *testing.T, changes ...func(*limits)) (port, *memory.Pools) {
	p := start(t, openDB(t, kv.Config{MaxMemory: int64(memory.Min)}), Options{}, changes...)
	return p, memory.Of(p.db)
}

func waitUntil(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestClientsThatStallLoseTheirMemoryToOthers(t *testing.T) {
	t.Parallel()
	large := strings.Repeat("v", 4<<20)
	for name, sent := range map[string]string{
		"half a command":  encode("SET", "k", large)[:1<<20],
		"an open MULTI":   encode("MULTI") + encode("SET", "k", large),
		"an unread reply": strings.Repeat(encode("GET", "large"), 8),
		"an unread MGET":  encode("MGET", "large", "large", "large", "large"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, pools := smallNode(t)
			_, err := p.db.Put(t.Context(), "large", []byte(large))
			must(t, err)
			for range 4 {
				p.dial(t).send(sent)
			}
			waitUntil(t, "the memory is used up", func() bool { return pools.Requests.Full() || pools.Replies.Full() })
			w := p.dial(t)
			w.script("SET small v => +OK")
			w.send(encode("SET", "other", large[:1<<20]))
			if line, err := w.in.ReadString('\n'); line != "+OK\r\n" {
				t.Fatalf("got %q, %v", line, err)
			}
			w.script("STRLEN other => :1048576")
		})
	}
}

func TestCommandWithoutMemoryIsRefusedAndTheConnectionGoesOn(t *testing.T) {
	t.Parallel()
	p, pools := smallNode(t, func(l *limits) { l.pipelineBudget = 2 * time.Second })
	pools.Requests.TryTake(1 << 30)
	w := p.dial(t)
	w.send(encode("SET", "k", strings.Repeat("v", 100<<10)))
	if line, _ := w.in.ReadString('\n'); !strings.HasPrefix(line, "-UNAVAILABLE") {
		t.Fatalf("got %q", line)
	}
	w.script("EXISTS k => :0")
}

func TestManyLargeCommandsShareTheMemoryAndGiveItBack(t *testing.T) {
	t.Parallel()
	p, pools := smallNode(t)
	const size = 256 << 10
	command := encode("SET", "k", strings.Repeat("v", size))
	var clients sync.WaitGroup
	for range 120 {
		w := p.dial(t)
		clients.Go(func() {
			_, _ = fmt.Fprint(w, command)
			if line, err := w.in.ReadString('\n'); line != "+OK\r\n" {
				t.Errorf("got %q, %v", line, err)
			}
			if used := pools.Requests.Used(); used > 16<<20+2*size {
				t.Errorf("commands take %d bytes", used)
			}
		})
	}
	clients.Wait()
	waitUntil(t, "idle connections hold nothing", func() bool { return pools.Requests.Used()+pools.Replies.Used() == 0 })
}
