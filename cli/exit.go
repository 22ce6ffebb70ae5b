package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/pogokv/pogokv/kv"
)

// The exit codes. Scripts depend on them.
const (
	exitDone       = 0
	exitNotFound   = 1
	exitUsage      = 2
	exitCondition  = 3
	exitNotApplied = 4
	exitUnknown    = 5
	exitFailed     = 6
)

// An exitError is an error with its exit code, and advice on what to do, if any.
type exitError struct {
	error
	code   int
	advice string
}

func (v *exitError) Unwrap() error { return v.error }

// usage is the error for flags, arguments or input that make no sense.
func usage(text string) error { return badInput(errors.New(text)) }

func badInput(err error) error { return &exitError{error: err, code: exitUsage} }

// usageWithHelp is a usage error that points to the help of the command at path.
func usageWithHelp(path string, err error) error {
	return &exitError{err, exitUsage, fmt.Sprintf("Run %q for help.", path+" --help")}
}

// partlyApplied is the error of a command that failed after some of its writes were
// applied. It never exits as "not applied".
func partlyApplied(err error) error {
	if code, _ := classify(err); code != exitNotApplied {
		return err
	}
	return &exitError{err, exitUnknown, "Only part of the work was done. Run the command again to finish it."}
}

// classify returns err's exit code, and what to do next where the error itself
// may not say. The order counts: an unknown outcome can also be a timeout.
func classify(err error) (code int, advice string) {
	if v, ok := errors.AsType[*exitError](err); ok {
		return v.code, v.advice
	}
	for _, kind := range []struct {
		err    error
		code   int
		advice string
	}{
		{kv.ErrUnknownOutcome, exitUnknown, "Look at the data before repeating a write that must not happen twice."},
		{kv.ErrNotFound, exitNotFound, ""},
		{kv.ErrConditionFailed, exitCondition, ""},
		{kv.ErrInvalid, exitUsage, ""},
		{kv.ErrTooLarge, exitUsage, ""},
		{kv.ErrNotInteger, exitUsage, ""},
		{kv.ErrOverflow, exitUsage, ""},
		{kv.ErrDenied, exitFailed, "Check --token-file or --secret-file. Changing the cluster needs the secret."},
		{kv.ErrNoSpace, exitFailed, "Free some space or delete keys; \"kv status\" shows what each node holds."},
		{kv.ErrCorrupt, exitFailed, "\"kv check\" shows how far the damage goes."},
		{kv.ErrFeedGone, exitFailed, "Read the feed with --state to start again."},
		{kv.ErrInUse, exitFailed, ""},
		{kv.ErrConflict, exitNotApplied, "Nothing was changed. Try again."},
		{context.Canceled, exitNotApplied, ""},
		{context.DeadlineExceeded, exitNotApplied, "Try again, perhaps with a longer --timeout; \"kv status\" shows what is down."},
		{kv.ErrUnavailable, exitNotApplied, "Check that the node is running, and try again."},
	} {
		if errors.Is(err, kind.err) {
			return kind.code, kind.advice
		}
	}
	return exitFailed, ""
}
