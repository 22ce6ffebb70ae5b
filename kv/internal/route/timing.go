package route

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/latency"
)

// A CallKind is a kind of call that is timed.
type CallKind int

// The kinds of call.
const (
	ReadCall CallKind = iota
	WriteCall
	ScanCall
	TransactionCall
	callKinds
)

func (k CallKind) String() string { return [...]string{"read", "write", "scan", "transaction"}[k] }

const (
	// slowLogPause is the least time between two lines of the log of slow calls.
	slowLogPause = time.Second
	// maxLoggedKey is how many bytes of a key that log has.
	maxLoggedKey = 64
)

// Timings counts how long users' calls take, whether or not they succeed, and logs
// the slow ones. The reads that Peek answers are not timed.
type Timings struct {
	Calls [callKinds]latency.Histogram
	Slow  atomic.Uint64

	threshold time.Duration
	unlogged  chan slowCall // A call may end under a nest's lock, so LogSlow does the writing.
}

type slowCall struct {
	kind CallKind
	took time.Duration
	key  string // The first.
	keys int
}

// NewTimings returns Timings for which a call is slow if it takes threshold or longer.
func NewTimings(threshold time.Duration) *Timings {
	return &Timings{threshold: threshold, unlogged: make(chan slowCall, 1)}
}

// observe notes a call with so many keys, of which key is the first. It never waits.
func (t *Timings) observe(kind CallKind, took time.Duration, key string, keys int) {
	t.Calls[kind].Observe(took)
	if took < t.threshold {
		return
	}
	t.Slow.Add(1)
	select { // The key is cloned because it may share the memory of a request.
	case t.unlogged <- slowCall{kind, took, strings.Clone(key[:min(len(key), maxLoggedKey)]), keys}:
	default:
	}
}

// LogSlow logs slow calls until ctx ends. Those that come too fast are only counted.
func (t *Timings) LogSlow(ctx context.Context, log *slog.Logger) {
	for {
		select {
		case c := <-t.unlogged:
			log.Warn("slow call", "call", c.kind.String(), "took", c.took, "key", c.key, "keys", c.keys, "slow_calls", t.Slow.Load())
		case <-ctx.Done():
			return
		}
		select {
		case <-time.After(slowLogPause):
		case <-ctx.Done():
			return
		}
	}
}
