package wire

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"
)

var (
	// ErrDenied means that the two ends' credentials do not match, or do not
	// allow the role that was claimed. Retrying does not help.
	ErrDenied = errors.New("access denied")
	// ErrNotSent means that the peer certainly did not get the message, so
	// sending it again is safe. After any other error it may have.
	ErrNotSent = errors.New("not sent")
	// ErrNoRoom means that the peer had no memory for a long call, and dropped it unread.
	// It matches ErrNotSent.
	ErrNoRoom = fmt.Errorf("%w: the node has no memory for so long a call now", ErrNotSent)
)

var (
	errClosed    = errors.New("connection closed")
	errProtocol  = errors.New("protocol violation")
	errEvicted   = errors.New("connection closed: the peer sends or reads too slowly, and others need the memory")
	errQueueFull = fmt.Errorf("%w: too much is waiting for the peer", ErrNotSent)
)

func violation(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errProtocol, fmt.Sprintf(format, args...))
}

// A Refusal is one end's reason for turning the other away in the handshake.
type Refusal struct {
	Code   uint8 // Codes from 240 up are this package's; Admit may use CodeStarting and the rest.
	Reason string
}

// The codes of this package's own refusals.
const (
	CodeDenied    uint8 = 240 + iota // Matches ErrDenied.
	CodeVersion                      // Another protocol version.
	CodeCluster                      // Another cluster.
	CodeBusy                         // Too many connections; try again later.
	CodeWrongNode                    // A Mesh wanted another node at this address.
	CodeStarting                     // For Admit to use when its owner is not ready yet; it is not logged.
)

// Error returns the reason.
func (r *Refusal) Error() string { return r.Reason }

// Is makes a refusal with CodeDenied match ErrDenied.
func (r *Refusal) Is(target error) bool { return target == ErrDenied && r.Code == CodeDenied }

func refusef(code uint8, format string, args ...any) *Refusal {
	return &Refusal{Code: code, Reason: fmt.Sprintf(format, args...)}
}

func denied(why string) *Refusal { return &Refusal{Code: CodeDenied, Reason: why} }

// refusalFor is what the peer is told of err.
func refusalFor(err error) *Refusal {
	r := &Refusal{Reason: err.Error()}
	if inner, ok := errors.AsType[*Refusal](err); ok {
		r.Code = inner.Code
	} else if errors.Is(err, ErrDenied) {
		r.Code = CodeDenied
	}
	return r
}

// IsOtherCluster reports whether a dial failed because the two ends belong to
// different clusters.
func IsOtherCluster(err error) bool {
	r, ok := errors.AsType[*Refusal](err)
	return ok && r.Code == CodeCluster
}

// IsRefused reports whether a dial failed because nobody listens at the
// address. It is false for a *Refusal, which comes from a live peer.
func IsRefused(err error) bool {
	const winsockRefused = syscall.Errno(10061)
	return errors.Is(err, syscall.ECONNREFUSED) || runtime.GOOS == "windows" && errors.Is(err, winsockRefused)
}
