// Package script runs the Lua 5.1 scripts of EVAL, within bounds on time and memory.
//
// gopher-lua parses and executes them. It can stop a script between two
// instructions, but it counts no memory and cannot interrupt a library call. So
// a script is rewritten before it is compiled, to allocate only through functions
// that count (rewrite.go), and every library function that could take long or
// allocate much is this package's own. Each run has a new interpreter, with
// nothing in it that reaches a file, a process or another run.
package script

import (
	"context"
	"crypto/sha1" //nolint:gosec // The Redis protocol names scripts by SHA-1.
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"
)

const (
	// MaxSourceBytes keeps compiling short. Its time grows with the square of the
	// number of constants, and it cannot be interrupted.
	MaxSourceBytes = 64 << 10
	// MaxMemoryBytes bounds all that one run allocates, including what it no longer uses.
	MaxMemoryBytes = 128 << 20

	smallMemoryBytes = 2 << 20 // A run that allocates more is a large one.

	chunkName = "user_script"
)

// The errors of a run that has passed a bound. A script cannot catch them.
var (
	ErrTime   = errors.New("the script ran out of time")
	ErrMemory = fmt.Errorf("the script allocated more than %d MiB", MaxMemoryBytes>>20)
)

// A Script is compiled, and may be run by many goroutines at once.
type Script struct {
	SHA string
	// Bytes is about how much memory the compiled script takes.
	Bytes int
	// NoWrites says that its first line declares the flag no-writes.
	NoWrites bool

	proto *lua.FunctionProto
}

// An Engine bounds how many scripts are compiled and run at once, and with that their memory.
type Engine struct{ runs, largeRuns semaphore }

// NewEngine returns an engine whose small runs together take at most so many bytes. So do
// its large runs, though one is always allowed.
func NewEngine(bytes int) *Engine {
	return &Engine{runs: make(semaphore, bytes/smallMemoryBytes), largeRuns: make(semaphore, max(bytes/MaxMemoryBytes, 1))}
}

type semaphore chan struct{}

func (s semaphore) acquire(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s semaphore) release() { <-s }

// SHA returns the name by which EVALSHA knows a script.
func SHA(source []byte) string {
	sum := sha1.Sum(source) //nolint:gosec // As above.
	return hex.EncodeToString(sum[:])
}

// Compile waits for its turn as a run does. A long source counts as a large run.
func (e *Engine) Compile(ctx context.Context, source []byte) (*Script, error) {
	if len(source) > MaxSourceBytes {
		return nil, fmt.Errorf("too large: the script has %d bytes, and the limit is %d (64 KiB)", len(source), MaxSourceBytes)
	}
	turn := e.runs
	if len(source) > MaxSourceBytes/16 {
		turn = e.largeRuns
	}
	if err := turn.acquire(ctx); err != nil {
		return nil, err
	}
	defer turn.release()
	s := &Script{SHA: SHA(source)}
	body, err := s.readShebang(string(source))
	if err != nil {
		return nil, err
	}
	if err := s.compile(body); err != nil {
		return nil, fmt.Errorf("Error compiling script (new function): %s", strings.TrimSpace(err.Error())) //nolint:staticcheck // Redis's text.
	}
	return s, nil
}

func (s *Script) compile(source string) (err error) {
	defer func() {
		if failure := recover(); failure != nil {
			err = fmt.Errorf("%s: %v", chunkName, failure)
		}
	}()
	chunk, err := parse.Parse(strings.NewReader(source), chunkName)
	if err != nil {
		return err
	}
	if s.proto, err = lua.Compile(new(rewriter).chunk(chunk), chunkName); err != nil {
		return err
	}
	s.Bytes = len(source) + finishFunction(s.proto)
	return nil
}

// finishFunction returns the memory that a function and those within it take. It also
// stops them from collecting their arguments in the table "arg" of Lua 5.0, which
// would not be counted.
func finishFunction(p *lua.FunctionProto) (bytes int) {
	p.IsVarArg &^= lua.VarArgNeedsArg
	bytes = 8<<10 + 64*len(p.Code)
	for _, inner := range p.FunctionPrototypes {
		bytes += finishFunction(inner)
	}
	return bytes
}

// readShebang takes in a first line such as "#!lua flags=no-writes", and returns the rest.
//
//nolint:staticcheck // The errors have Redis's text.
func (s *Script) readShebang(source string) (string, error) {
	if !strings.HasPrefix(source, "#!") {
		return source, nil
	}
	line, rest, found := strings.Cut(source, "\n")
	if !found {
		return "", errors.New("Invalid script shebang")
	}
	words := strings.Fields(line)
	if words[0] != "#!lua" {
		return "", fmt.Errorf("Unexpected engine in script shebang: %s", words[0])
	}
	for _, word := range words[1:] {
		flags, ok := strings.CutPrefix(word, "flags=")
		if !ok {
			return "", fmt.Errorf("Unknown lua shebang option: %s", word)
		}
		for flag := range strings.SplitSeq(flags, ",") {
			switch flag {
			case "no-writes":
				s.NoWrites = true
			case "", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys":
			default:
				return "", fmt.Errorf("Unexpected flag in script shebang: %s", flag)
			}
		}
	}
	return "\n" + rest, nil
}
