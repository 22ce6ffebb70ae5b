package web

import (
	"bytes"
	"fmt"
	"net/http"
	"runtime/pprof"
	"runtime/trace"
	"strconv"
	"time"
)

const (
	defaultProfileTime = 30 * time.Second
	maxProfileTime     = time.Minute // It is within the server's write timeout.
)

// serveProfile answers as net/http/pprof does. That package is not imported, since it would
// put its handlers, unguarded, on the default ServeMux of every program that uses this one.
func serveProfile(w http.ResponseWriter, r *request) (err error) {
	var out bytes.Buffer
	contentType := "application/octet-stream"
	switch profile := pprof.Lookup(r.key); {
	case r.key == "profile":
		err = record(r, func() error { return pprof.StartCPUProfile(&out) }, pprof.StopCPUProfile)
	case r.key == "trace":
		err = record(r, func() error { return trace.Start(&out) }, trace.Stop)
	case profile == nil:
		return &httpError{http.StatusNotFound, "no_such_path", "there is no such profile; try profile, trace, heap, allocs or goroutine"}
	case r.query.Has("seconds"):
		return invalid("only profile and trace take seconds")
	default:
		debug, err := r.number("debug", 0, 0, 2)
		if err != nil {
			return err
		}
		if debug > 0 {
			contentType = "text/plain; charset=utf-8"
		}
		if err := profile.WriteTo(&out, debug); err != nil {
			return err
		}
	}
	if err == nil {
		writeBody(w, http.StatusOK, contentType, out.Bytes())
	}
	return err
}

// record runs a recording for as many seconds as r asks.
func record(r *request, start func() error, stop func()) error {
	seconds, err := r.number("seconds", int(defaultProfileTime.Seconds()), 1, int(maxProfileTime.Seconds()))
	if err != nil {
		return err
	}
	if err := start(); err != nil {
		return unavailable("cannot record: %v", err)
	}
	defer stop()
	select {
	case <-time.After(time.Duration(seconds) * time.Second):
		return nil
	case <-r.Context().Done():
		return fmt.Errorf("the recording was cut short: %w", r.Context().Err())
	}
}

// number reads a parameter that is a whole number within bounds.
func (r *request) number(name string, absent, least, most int) (int, error) {
	if !r.query.Has(name) {
		return absent, nil
	}
	n, err := strconv.Atoi(r.query.Get(name))
	if err != nil || n < least || n > most {
		return 0, invalid("%s must be a number from %d to %d", name, least, most)
	}
	return n, nil
}
