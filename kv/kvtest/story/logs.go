package story

import (
	"io"
	"strings"
	"sync"
)

// A logBuffer collects what the nodes log.
type logBuffer struct {
	mu     sync.Mutex
	text   strings.Builder
	copyTo io.Writer // May be nil.
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.text.Write(p)
	if b.copyTo != nil {
		return b.copyTo.Write(p)
	}
	return len(p), nil
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *logBuffer) tail(n int) string {
	lines := strings.SplitAfter(b.String(), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "")
}
