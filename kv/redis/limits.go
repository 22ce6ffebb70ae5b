package redis

import (
	"time"

	"github.com/pogokv/pogokv/kv"
	memory "github.com/pogokv/pogokv/kv/internal/base/budget"
)

const (
	// A command has room for the largest transaction, with its framing.
	maxArgs         = 4 * kv.MaxTxKeys
	maxCommandBytes = kv.MaxTxBytes + 1<<20
	// Until it has authenticated, a client has room for little more than HELLO.
	maxArgsBeforeAuth  = 10
	maxBytesBeforeAuth = 4 << 10

	maxNameBytes    = 1 << 10            // A client's name, or its library's name or version.
	maxPatternBytes = 2 * kv.MaxKeyBytes // Any key, with every byte escaped.
	maxScanCount    = 10_000             // A greater COUNT is taken as this.
	maxBatch        = 4096               // Pipelined commands that go to the DB together.
	sendAtBytes     = 64 << 10           // Replies are sent before their pipeline ends once they are this long.

	stopGrace   = time.Second            // For each step of stopping.
	acceptPause = 100 * time.Millisecond // After Accept has failed.
)

// limits holds the bounds that tests lower.
type limits struct {
	clients        int
	readAheadBytes int // Commands that have been received and wait for earlier ones.
	queueBytes     int // Commands between MULTI and EXEC.
	replyBytes     int // One reply, and the values that one transaction reads.
	cursorBytes    int // All SCAN cursors.
	scriptBytes    int // All cached scripts.

	handshakeTimeout time.Duration // For the TLS handshake and the token.
	sendTimeout      time.Duration // For a client to read the next chunk of its replies.
	lingerTime       time.Duration // For a client to read the last reply and hang up.
	scriptTime       time.Duration // For one call of a script, however often it is run.
	// pipelineBudget is the limit of a [budget]. It outlasts a failover, but not the
	// five seconds after which go-redis would send the pipeline a second time.
	pipelineBudget time.Duration
}

func defaultLimits(node memory.Limit) limits {
	return limits{
		clients: int(min(10_000, node.Bytes()/bytesPerClient)), readAheadBytes: node.ReadAhead(), replyBytes: node.Reply(),
		queueBytes: 32 << 20, cursorBytes: 16 << 20,
		scriptBytes: 32 << 20, scriptTime: 2 * time.Second, lingerTime: 500 * time.Millisecond,
		handshakeTimeout: 30 * time.Second, sendTimeout: 30 * time.Second, pipelineBudget: 4500 * time.Millisecond,
	}
}
