package redis

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/redis/internal/resp"
)

// A refusal is an error reply as it is sent, beginning with its code. Programs
// match on those of Redis, so they have its words.
type refusal string

func (r refusal) Error() string { return string(r) }

const (
	errSyntax     refusal = "ERR syntax error"
	errNotInteger refusal = "ERR value is not an integer or out of range"
	errOverflow   refusal = "ERR increment or decrement would overflow"
	errNotFloat   refusal = "ERR value is not a valid float"
	errNoAuth     refusal = "NOAUTH Authentication required."
)

func refusef(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

func wrongArity(name string) error {
	return refusef("ERR wrong number of arguments for '%s' command", name)
}

func valueTooLarge(size int) error {
	return fmt.Errorf("%w: the value has %d bytes, and the limit is %d (8 MiB)", kv.ErrTooLarge, size, kv.MaxValueBytes)
}

func replyTooLarge(limit int) error {
	return fmt.Errorf("%w: the limit of a reply, and of what a transaction reads, is %d bytes; ask for fewer keys at a time", kv.ErrTooLarge, limit)
}

// maxQuoted is how much of a client's words an error repeats.
const maxQuoted = 128

func clip(arg []byte) string { return string(arg[:min(len(arg), maxQuoted)]) }

func unknownCommand(args [][]byte) error {
	var quoted strings.Builder
	for _, arg := range args[1:] {
		if quoted.Len() >= maxQuoted {
			break
		}
		fmt.Fprintf(&quoted, "'%s' ", arg[:min(len(arg), maxQuoted-quoted.Len())])
	}
	return refusef("ERR unknown command '%s', with args beginning with: %s", clip(args[0]), quoted.String())
}

func unknownSubcommand(args [][]byte, known string) error {
	return refusef("ERR unknown subcommand '%s'. PogoKV has %s %s.", clip(args[1]), strings.ToUpper(clip(args[0])), known)
}

// writeError gives err its code.
//
// No code is one on which clients retry by themselves, such as TRYAGAIN,
// LOADING or READONLY, not even for a write that was certainly not applied:
// when the first reply of a pipeline is one of those, go-redis sends the whole
// pipeline again, with the commands that did succeed.
func writeError(w *resp.Writer, err error) {
	code := "ERR "
	switch _, refused := errors.AsType[refusal](err); {
	case refused:
		code = ""
	case errors.Is(err, kv.ErrUnknownOutcome):
		code = "UNKNOWNOUTCOME "
	case errors.Is(err, kv.ErrNotInteger):
		code, err = "", errNotInteger
	case errors.Is(err, kv.ErrOverflow):
		code, err = "", errOverflow
	case errors.Is(err, kv.ErrConflict):
		code = "CONFLICT "
	case errors.Is(err, kv.ErrNoSpace):
		code = "NOSPACE "
	case errors.Is(err, kv.ErrCorrupt):
		code = "CORRUPT "
	case errors.Is(err, kv.ErrDenied):
		code = "NOPERM "
	case errors.Is(err, kv.ErrUnavailable), errors.Is(err, kv.ErrClosed),
		errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		code = "UNAVAILABLE "
	}
	w.Error(code + err.Error())
}
