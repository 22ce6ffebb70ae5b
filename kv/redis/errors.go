package redis

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/redis/internal/resp"
)

// A replyError is an error reply as it is sent, beginning with its code.
// Programs match on the text of Redis's errors, so ours use the same text.
type replyError string

func (r replyError) Error() string { return string(r) }

const (
	errSyntax     replyError = "ERR syntax error"
	errNotInteger replyError = "ERR value is not an integer or out of range"
	errOverflow   replyError = "ERR increment or decrement would overflow"
	errNotFloat   replyError = "ERR value is not a valid float"
	errNoAuth     replyError = "NOAUTH Authentication required."
)

func replyErrorf(format string, args ...any) error { return replyError(fmt.Sprintf(format, args...)) }

func wrongArity(name string) error {
	return replyErrorf("ERR wrong number of arguments for '%s' command", name)
}

func readOnlyToken(name string) error {
	return replyErrorf("NOPERM the token is read-only, so it cannot run the '%s' command", name)
}

func foreignKey(token string, key []byte) error {
	return replyErrorf("NOPERM the key '%s' is outside the prefixes of the token %s", clip(key), token)
}

func valueTooLarge(size int) error {
	return fmt.Errorf("%w: the value has %d bytes, and the limit is %d (8 MiB)", kv.ErrTooLarge, size, kv.MaxValueBytes)
}

func replyTooLarge(limit int) error {
	return fmt.Errorf("%w: the limit of a reply, and of what a transaction reads, is %d bytes; ask for fewer keys at a time", kv.ErrTooLarge, limit)
}

// maxQuoted is how many bytes of a client's arguments an error quotes.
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
	return replyErrorf("ERR unknown command '%s', with args beginning with: %s", clip(args[0]), quoted.String())
}

// writeError writes err as a reply, with the code for its kind.
//
// No code is one on which clients retry by themselves, such as TRYAGAIN,
// LOADING or READONLY, not even for a write that was certainly not applied:
// when the first reply of a pipeline is one of those, go-redis sends the whole
// pipeline again, with the commands that did succeed.
func writeError(w *resp.Writer, err error) {
	code := "ERR "
	switch _, refused := errors.AsType[replyError](err); {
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
