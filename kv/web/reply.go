package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/pogokv/pogokv/kv"
)

// An httpError is an error as the client gets it.
type httpError struct {
	status  int
	Code    string `json:"code"`
	Message string `json:"error"`
}

func (r *httpError) Error() string { return r.Message }

func invalid(format string, args ...any) error {
	return &httpError{http.StatusBadRequest, "invalid", fmt.Sprintf(format, args...)}
}

func unavailable(format string, args ...any) error {
	return &httpError{http.StatusServiceUnavailable, "unavailable", fmt.Sprintf(format, args...)}
}

// httpErrorOf gives an error its status and code.
func httpErrorOf(err error) *httpError {
	if r, ok := errors.AsType[*httpError](err); ok {
		return r
	}
	for _, kind := range []struct {
		err    error
		status int
		code   string
	}{
		// This comes first: an unknown outcome may also match the timeout that caused
		// it, and the 503 for a timeout would invite the client to write again.
		{kv.ErrUnknownOutcome, http.StatusGatewayTimeout, "unknown_outcome"},
		{kv.ErrNotFound, http.StatusNotFound, "not_found"},
		{kv.ErrFeedGone, http.StatusGone, "feed_gone"},
		{kv.ErrConditionFailed, http.StatusPreconditionFailed, "condition_failed"},
		{kv.ErrTooLarge, http.StatusRequestEntityTooLarge, "too_large"},
		{kv.ErrInvalid, http.StatusBadRequest, "invalid"},
		{kv.ErrDenied, http.StatusForbidden, "denied"},
		{kv.ErrNoSpace, http.StatusInsufficientStorage, "no_space"},
		{kv.ErrCorrupt, http.StatusInternalServerError, "corrupt"},
		{kv.ErrUnavailable, http.StatusServiceUnavailable, "unavailable"},
		{kv.ErrClosed, http.StatusServiceUnavailable, "unavailable"},
		{context.DeadlineExceeded, http.StatusServiceUnavailable, "unavailable"},
		{context.Canceled, http.StatusServiceUnavailable, "unavailable"},
	} {
		if errors.Is(err, kind.err) {
			return &httpError{kind.status, kind.code, err.Error()}
		}
	}
	return &httpError{http.StatusInternalServerError, "internal", err.Error()}
}

// fail answers a request with an error.
func (h *handler) fail(w http.ResponseWriter, r *http.Request, err error) {
	ref := httpErrorOf(err)
	h.metrics.failures.WithLabelValues(ref.Code).Inc()
	switch ref.status {
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	case http.StatusInternalServerError:
		h.log.Error("HTTP request failed", "method", r.Method, "err", err)
	}
	if r.ContentLength != 0 {
		// net/http would otherwise wait for the unread body before it answers.
		w.Header().Set("Connection", "close")
	}
	_ = writeJSON(w, ref.status, ref) // Two strings always encode.
	if r.ContentLength != 0 && r.ProtoMajor == 1 && r.Header.Get("Expect") == "" {
		discardBody(w, r)
	}
}

// discardBody sends the response, and then reads what is left of the request. Many clients
// send their whole body before they read, and would see a broken connection in place of a refusal.
func discardBody(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	if control.SetReadDeadline(time.Now().Add(discardTimeout)) == nil && control.Flush() == nil {
		_, _ = io.Copy(io.Discard, r.Body) // The connection is closed next in any case.
	}
}

// writeJSON sends v. It fails only if v cannot be encoded, with nothing sent.
func writeJSON[T any](w http.ResponseWriter, status int, v T) error {
	body, err := json.Marshal(v)
	if err != nil {
		return fmt.Errorf("cannot encode the reply: %w", err)
	}
	writeBody(w, status, "application/json", append(body, '\n'))
	return nil
}

func writeBody(w http.ResponseWriter, status int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // A failed write means that the client has gone.
}
