package cli

import (
	"errors"
	"fmt"
	"os"
)

// errBrokenPipe says that whatever read standard output has stopped reading.
var errBrokenPipe = errors.New("the reader of the output has closed the pipe")

// finishOutput writes out what a command that ended with err has printed, and
// returns the error that the command should exit with.
func (c *call) finishOutput(err error) error {
	if flushed := c.out.Flush(); err == nil && flushed != nil {
		err = flushed
	}
	if c.applied && err != nil {
		err = fmt.Errorf("the change was made, but its result cannot be printed: %w", err)
	}
	switch {
	case c.needsWholeOutput && err == nil:
		return confirmOutput()
	case !c.needsWholeOutput && onlyBrokenPipe(err):
		return nil // A reader such as head has seen all that it wants.
	}
	return err
}

// onlyBrokenPipe is errors.Is, but false if another error is joined to the broken pipe.
func onlyBrokenPipe(err error) bool {
	for ; err != nil; err = errors.Unwrap(err) {
		if err == errBrokenPipe { //nolint:errorlint // Joined errors must not match.
			return true
		}
	}
	return false
}

// confirmOutput finds the failures that a write to standard output does not report:
// a file system may refuse data only when it is synced, and a pipe takes data that
// its reader will never read.
func confirmOutput() error {
	info, err := os.Stdout.Stat()
	switch {
	case err != nil:
		return err
	case info.Mode().IsRegular():
		return os.Stdout.Sync()
	case info.Mode()&os.ModeNamedPipe != 0 && closedUnread(os.Stdout):
		return fmt.Errorf("the output is incomplete: %w", errBrokenPipe)
	}
	return nil
}
