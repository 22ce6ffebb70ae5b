package redis

import (
	"time"

	"github.com/pogokv/pogokv/kv"
)

const (
	// A command has room for the largest transaction, with its framing.
	maxArgs         = 4 * kv.MaxTxKeys
	maxCommandBytes = kv.MaxTxBytes + 1<<20
	// Until it has shown a token, a client has room for little more than HELLO.
	strangerArgs         = 10
	strangerCommandBytes = 4 << 10

	maxNameBytes    = 1 << 10            // Of what a client says about itself.
	maxPatternBytes = 2 * kv.MaxKeyBytes // Any key, with every byte escaped.
	maxScanCount    = 10_000             // A greater COUNT is taken as this.
	maxRun          = 4096               // Pipelined commands that go to the DB together.
	sendAtBytes     = 64 << 10           // Replies that do not wait for the rest of their pipeline.

	stopGrace   = time.Second            // For each step of stopping.
	acceptPause = 100 * time.Millisecond // After Accept has failed.
)

// limits holds the bounds that tests lower.
type limits struct {
	clients     int
	aheadBytes  int // Commands taken from a client that is not reading its replies.
	queueBytes  int // Commands between MULTI and EXEC.
	replyBytes  int // One reply, and the values that one transaction reads.
	cursorBytes int // All SCAN cursors.

	greeting time.Duration // For the TLS handshake and the token.
	sending  time.Duration // For a client to take the next piece of its replies.
	// writing bounds the wait for a write. It outlasts a failover, but not the
	// five seconds after which go-redis would send the command a second time.
	writing time.Duration
}

func defaultLimits() limits {
	return limits{
		clients: 10_000, aheadBytes: 64 << 20, queueBytes: 32 << 20, replyBytes: 256 << 20, cursorBytes: 16 << 20,
		greeting: 30 * time.Second, sending: 30 * time.Second, writing: 4500 * time.Millisecond,
	}
}
