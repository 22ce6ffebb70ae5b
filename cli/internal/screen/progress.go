package screen

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// redraw is also how long work runs before its progress is first shown.
const redraw = 200 * time.Millisecond

// Progress keeps one line of a terminal up to date while work goes on.
type Progress struct {
	text atomic.Pointer[string]
	stop func()
}

// StartProgress shows text, and the time taken so far, on terminal. With a nil
// terminal it shows nothing.
func StartProgress(terminal io.Writer, text string) *Progress {
	p := &Progress{stop: func() {}}
	p.Set(text)
	if terminal == nil {
		return p
	}
	done := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() { p.draw(terminal, done) })
	p.stop = sync.OnceFunc(func() {
		close(done)
		wg.Wait()
	})
	return p
}

func (p *Progress) draw(terminal io.Writer, done <-chan struct{}) {
	tick := time.NewTicker(redraw)
	defer tick.Stop()
	for start, width := time.Now(), 0; ; {
		select {
		case <-tick.C:
			line := fmt.Sprintf("%.68s (%v)", Clean(*p.text.Load()), time.Since(start).Truncate(time.Second))
			width = max(width, len(line))
			fmt.Fprintf(terminal, "\r%-*s", width, line)
		case <-done:
			if width > 0 {
				fmt.Fprintf(terminal, "\r%*s\r", width, "")
			}
			return
		}
	}
}

// Set changes the text.
func (p *Progress) Set(text string) { p.text.Store(&text) }

// Stop erases the line. It may be called again.
func (p *Progress) Stop() { p.stop() }
