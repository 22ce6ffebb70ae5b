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
	// largeWrite is the size from which writes are throttled. Smaller ones only back off.
	largeWrite = 32 << 10
)

// A throttle lets large writes be sent again one at a time, at resendRate. The zero value is ready.
type throttle struct {
	once sync.Once
	turn chan struct{}
}

// wait returns when so many bytes may be sent, or ctx or life has ended.
func (t *throttle) wait(ctx, life context.Context, bytes int) {
	if bytes < largeWrite {
		return
	}
	t.once.Do(func() { t.turn = make(chan struct{}, 1) })
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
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
