package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"syscall"
	"time"

	urfave "github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/pogokv/pogokv/cli/internal/records"
	"github.com/pogokv/pogokv/cli/internal/screen"
)

// A call is one run of a command.
type call struct {
	ctx   context.Context // Ends at an interrupt.
	flags *urfave.Context
	args  []string

	in     io.Reader
	out    *bufio.Writer // For data. Main flushes it, and reports its first error.
	stderr io.Writer     // For all else.
	// jsonLog is set if stderr holds a log in JSON, which then takes the last error too.
	jsonLog *slog.Logger
	lines   *records.Writer

	// needsWholeOutput is set by a command whose output is a copy to keep, such as a
	// backup. It fails if that is cut short, where others end quietly.
	needsWholeOutput bool
	applied          bool // A write has taken effect, whatever becomes of the output.

	database database // Nil until first used.
}

// arg returns argument i, or "" if it was left out.
func (c *call) arg(i int) string { return c.flags.Args().Get(i) }

func (c *call) wantsJSON() bool { return c.flags.Bool("json") }

func (c *call) printf(format string, args ...any) { fmt.Fprintf(c.out, format, args...) }

// printJSON writes v on one line.
func (c *call) printJSON(v any) error {
	if c.lines == nil {
		c.lines = records.NewWriter(c.out)
	}
	return c.lines.Write(v)
}

// report ends a command that has no data to print: v with --json, and otherwise
// a sentence for a person.
func (c *call) report(v any, sentence string) error {
	if c.wantsJSON() {
		return c.printJSON(v)
	}
	fmt.Fprintln(c.stderr, screen.Clean(sentence))
	return nil
}

// note tells a person something that is not data.
func (c *call) note(text string) { fmt.Fprintln(c.stderr, "kv:", screen.Clean(text)) }

// progress shows a line on standard error, if that is a terminal.
func (c *call) progress(text string) *screen.Progress {
	if !isTerminal(os.Stderr) {
		return screen.StartProgress(nil, text)
	}
	return screen.StartProgress(c.stderr, text)
}

// progressBesideOutput is progress for a command that prints data as it goes. It
// shows only if the data goes to a file: on one screen, each would garble the other.
func (c *call) progressBesideOutput(text string) *screen.Progress {
	if info, err := os.Stdout.Stat(); err != nil || !info.Mode().IsRegular() {
		return screen.StartProgress(nil, text)
	}
	return c.progress(text)
}

// timed returns a context that ends after --timeout, unless that is zero.
func (c *call) timed() (context.Context, context.CancelFunc) {
	if d := c.flags.Duration("timeout"); d > 0 {
		return context.WithTimeout(c.ctx, d)
	}
	return context.WithCancel(c.ctx)
}

// readInput returns all of standard input, or an error past limit bytes.
func (c *call) readInput(what string, limit int) ([]byte, error) {
	if isTerminal(os.Stdin) {
		c.note("reading the " + what + " from the keyboard; end it with Ctrl-D")
	}
	data, err := io.ReadAll(io.LimitReader(c.in, int64(limit)+1))
	if len(data) > limit {
		return nil, usage(fmt.Sprintf("the %s is too large: the limit is %d MiB", what, limit>>20))
	}
	return data, err
}

// openInput opens the file that an argument names, where "-" is standard input.
func (c *call) openInput(path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(c.in), nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, usage(path + " is a directory; name a file")
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, badInput(err)
	}
	return interruptible{c.ctx, f}, nil
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// An interruptible is a file that cannot keep the process from stopping. After an
// interrupt, a read or write that is blocked returns an error, and its goroutine
// is abandoned.
type interruptible struct {
	ctx  context.Context
	file *os.File
}

func (f interruptible) Read(p []byte) (int, error) { return f.await(f.file.Read, p, 0) }

func (f interruptible) Close() error { return f.file.Close() }

func (f interruptible) Write(p []byte) (int, error) {
	n, err := f.await(f.file.Write, p, time.Second)
	if errors.Is(err, syscall.EPIPE) {
		err = errBrokenPipe
	}
	return n, err
}

func (f interruptible) await(transfer func([]byte) (int, error), p []byte, grace time.Duration) (int, error) {
	var n int
	done := make(chan error, 1)
	go func() {
		var err error
		n, err = transfer(p)
		done <- err
	}()
	var late <-chan time.Time
	for interrupt := f.ctx.Done(); ; {
		select {
		case err := <-done:
			return n, err
		case <-interrupt:
			interrupt, late = nil, time.After(grace)
		case <-late:
			return 0, context.Cause(f.ctx)
		}
	}
}
