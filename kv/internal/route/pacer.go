package route

import (
	"context"
	"sync"
	"time"
)

const (
	// resendRate bounds the bytes a second that a node sends again to keepers that
	// were too busy for them. Without it, many large writes that wait their turn
	// would spend the processor and the network that the keepers need to catch up.
	resendRate = 32 << 20
	// largeWrite is the least that is held back. Backoff is enough for the rest.
	largeWrite = 32 << 10
)

// A pacer lets large writes go again one at a time. The zero value is ready.
type pacer struct {
	once sync.Once
	turn chan struct{}
}

// wait returns when so many bytes may be sent, or ctx or life has ended.
func (p *pacer) wait(ctx, life context.Context, bytes int) {
	if bytes < largeWrite {
		return
	}
	p.once.Do(func() { p.turn = make(chan struct{}, 1) })
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return
	case <-life.Done():
		return
	}
	select {
	case <-time.After(time.Duration(bytes) * time.Second / resendRate):
	case <-ctx.Done():
	case <-life.Done():
	}
}
