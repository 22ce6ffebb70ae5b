package wire

import (
	"bytes"
	"context"
	"errors"
	"io"
	"testing"
	"time"
)

// streamPair returns both ends of a new stream.
func streamPair(ctx context.Context, t *testing.T) (near, far *Stream) {
	s := listen(t, Options{})
	near = must(s.dial(t, Options{}).OpenStream(ctx, kindNote))
	return near, receive(t, s.streams)
}

// blocked starts a Read and a Write that cannot finish, and returns their errors.
func blocked(s *Stream) <-chan error {
	errs := make(chan error, 2)
	go func() {
		_, err := s.Read(make([]byte, 1))
		errs <- err
	}()
	go func() {
		_, err := s.Write(make([]byte, 4*streamWindow))
		errs <- err
	}()
	return errs
}

func TestStreamsCarryBulkDataFromEitherEnd(t *testing.T) {
	s := listen(t, Options{})
	dialler := s.dial(t, Options{Handler: newPeer()})
	data := noise(5<<20 + 1)
	for _, c := range []*Conn{dialler, receive(t, s.conns)} {
		stream := must(c.OpenStream(t.Context(), kindEcho))
		go func() {
			must(stream.Write(data))
			_ = stream.CloseWrite() // The read below fails if this does.
		}()
		if got := must(io.ReadAll(stream)); !bytes.Equal(got, data) {
			t.Fatalf("got %d bytes that differ", len(got))
		}
		stream.Close()
	}
}

func TestOnlyAFinishedStreamReadsAsEOF(t *testing.T) {
	for name, end := range map[string]func(*Stream, context.CancelFunc){
		"close":  func(s *Stream, cancel context.CancelFunc) { s.Close(); cancel() },
		"abort":  func(s *Stream, _ context.CancelFunc) { s.Abort() },
		"cancel": func(s *Stream, cancel context.CancelFunc) { cancel(); s.Close() },
		"loss":   func(s *Stream, _ context.CancelFunc) { s.conn.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			near, far := streamPair(ctx, t)
			must(near.Write([]byte("some")))
			end(near, cancel)
			receive(t, far.Context().Done())
			got, err := io.ReadAll(far)
			if string(got) != "some" && name != "loss" || (err == nil) != (name == "close") || errors.Is(err, io.EOF) {
				t.Fatalf("got %q, %v", got, err)
			}
		})
	}
}

func TestEndingAStreamWakesItsReadAndWrite(t *testing.T) {
	for name, want := range map[string]error{"close": io.ErrClosedPipe, "cancel": context.Canceled} {
		ctx, cancel := context.WithCancel(t.Context())
		near, far := streamPair(ctx, t)
		errs := blocked(near)
		must(far.Read(make([]byte, 1)))
		if name == "close" {
			near.Close()
		}
		cancel()
		for range 2 {
			if err := receive(t, errs); !errors.Is(err, want) {
				t.Errorf("%s: got %v, want %v", name, err, want)
			}
		}
		if _, err := io.Copy(io.Discard, far); err == nil {
			t.Errorf("%s: an interrupted Write read as a finished stream", name)
		}
	}
}

func TestUnreadStreamHoldsUpNothingAndItsWriterHearsOfClose(t *testing.T) {
	near, far := streamPair(t.Context(), t)
	errs := blocked(far)
	wantEcho(t, near.conn, noise(2*streamWindow))
	near.Close()
	read, write := receive(t, errs), receive(t, errs)
	if !errors.Is(read, io.EOF) {
		read, write = write, read
	}
	if !errors.Is(read, io.EOF) || !errors.Is(write, io.ErrClosedPipe) {
		t.Fatalf("got %v and %v", read, write)
	}
}

func TestStreamsAreLimitedAndTheirPermitsComeBack(t *testing.T) {
	o := Options{limits: limited(func(l *limits) { l.streams = 8 })}
	s := listen(t, o)
	c := s.dial(t, o)
	for range 500 {
		must(c.OpenStream(t.Context(), kindEcho)).Close()
	}
	for range 8 {
		must(c.OpenStream(t.Context(), kindNote))
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := c.OpenStream(ctx, kindNote); !errors.Is(err, ErrNotSent) {
		t.Fatalf("a ninth stream: %v", err)
	}
	wantEcho(t, c, nil)
}

func TestPeerPastTheStreamLimitIsDropped(t *testing.T) {
	s := listen(t, Options{limits: limited(func(l *limits) { l.streams = 2 })})
	c := s.dial(t, Options{})
	for range 10 {
		_, _ = c.OpenStream(t.Context(), kindNote) // Fails once we are dropped.
	}
	s.wantLog(t, "more than 4 streams")
	wantEcho(t, s.dial(t, Options{}), nil)
}
