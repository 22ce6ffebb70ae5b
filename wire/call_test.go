package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestBodiesOfEverySizeArriveIntact(t *testing.T) {
	id := must(NodeIdentity(NewSecret()))
	for _, o := range []Options{{}, {Identity: id}} {
		c := listen(t, o).dial(t, o)
		for _, size := range []int{0, 1, 12, 4096, 3*maxFrame - 6, 3 << 20} {
			wantEcho(t, c, noise(size))
		}
		for size := maxFrame - maxMessageHeader - 1; size <= maxFrame+1; size++ {
			wantEcho(t, c, noise(size))
		}
	}
}

func TestMessageLimitIsExact(t *testing.T) {
	c := listen(t, Options{}).dial(t, Options{})
	body := make([]byte, MaxMessage+1)
	if err := c.Send(kindEcho, body); !errors.Is(err, ErrNotSent) {
		t.Fatalf("got %v, want ErrNotSent", err)
	}
	wantEcho(t, c, body[1:])
}

func TestConcurrentCallsGetTheirOwnReplies(t *testing.T) {
	s := listen(t, Options{})
	dialler := s.dial(t, Options{Handler: newPeer()})
	var callers sync.WaitGroup
	for _, c := range []*Conn{dialler, receive(t, s.conns)} {
		for caller := range 32 {
			callers.Go(func() {
				for i := range 100 {
					// Some calls are given up, which must not misdirect a reply.
					ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i*i*i)*time.Microsecond)
					body := fmt.Append(nil, caller, i)
					reply, err := c.Call(ctx, kindEcho, body)
					cancel()
					if !errors.Is(err, context.DeadlineExceeded) && !bytes.Equal(reply, body) {
						t.Errorf("sent %q, got %q, %v", body, reply, err)
					}
				}
			})
		}
	}
	callers.Wait()
}

func TestMessagesKeepTheirOrderAndTheirBytes(t *testing.T) {
	s := listen(t, Options{})
	c := s.dial(t, Options{})
	size := func(i int) int { return i * i * 37 % 90_000 }
	for i := range 200 {
		body := noise(size(i))
		if i%2 == 0 || len(body) > bulkCall {
			check(t, c.Send(kindNote, body))
		} else {
			check(t, c.Go(kindNote, body, func([]byte, error) {}))
		}
		clear(body)
	}
	var got [][]byte
	for range 200 {
		got = append(got, receive(t, s.notes))
	}
	for i, body := range got {
		if !bytes.Equal(body, noise(size(i))) || cap(body) != len(body) {
			t.Fatalf("message %d differs, or can grow into the next", i)
		}
	}
}

func TestUrgentMessageOvertakesALongOne(t *testing.T) {
	s, link := listen(t, Options{limits: patient()}), new(tap)
	c := s.dial(t, Options{DialContext: link.dial, limits: patient()})
	wantEcho(t, c, nil)
	link.mute.Store(true)
	check(t, c.Send(kindNote, noise(1<<20)))
	eventually(t, "the long message is under way", func() bool { return c.writingSince.Load() != 0 })
	check(t, c.SendUrgent(kindNote, []byte("now")))
	link.mute.Store(false)
	if first, second := receive(t, s.notes), receive(t, s.notes); string(first) != "now" || !bytes.Equal(second, noise(1<<20)) {
		t.Fatalf("got %d bytes and then %d", len(first), len(second))
	}
}

func TestALoneCallIsOneWriteAndABurstSharesThem(t *testing.T) {
	link := new(tap)
	c := listen(t, Options{limits: patient()}).dial(t, Options{DialContext: link.dial, limits: patient()})
	for range 100 {
		wantEcho(t, c, []byte("alone"))
	}
	if n := link.writes.Swap(0); n > 130 {
		t.Errorf("100 lone calls took %d writes", n)
	}
	link.mute.Store(true)
	for range 1000 {
		check(t, c.Send(kindIgnore, []byte("together")))
	}
	link.mute.Store(false)
	wantEcho(t, c, nil)
	if n := link.writes.Load(); n > 20 {
		t.Errorf("a burst of 1000 messages took %d writes", n)
	}
}

func TestOnlyDistantLinksAreCompressed(t *testing.T) {
	body := bytes.Repeat([]byte("a value that repeats "), 10_000)
	for _, delay := range []time.Duration{0, 2 * compressLoopbackRTT} {
		s, link := listen(t, Options{}), new(tap)
		link.readDelay.Store(int64(delay))
		c := s.dial(t, Options{DialContext: link.dial})
		eventually(t, "the round trip is measured", func() bool {
			return c.RTT() >= delay && (delay > 0 || c.RTT() < compressLoopbackRTT)
		})
		check(t, c.Send(kindNote, body))
		if !bytes.Equal(receive(t, s.notes), body) {
			t.Fatal("the body differs")
		}
		if sent := link.sent.Load(); (sent < int64(len(body))) != (delay > 0) {
			t.Errorf("with a delay of %v, %d bytes went as %d", delay, len(body), sent)
		}
	}
}

func TestLostConnectionEndsEachCallOnceBeforeClosed(t *testing.T) {
	s, p := listen(t, Options{}), newPeer()
	c := s.dial(t, Options{Handler: p})
	var ended atomic.Int32
	for range 10 {
		check(t, c.Go(kindIgnore, nil, func(_ []byte, err error) {
			if err == nil || errors.Is(err, ErrNotSent) || errors.Is(err, io.EOF) || p.closed.Load() != 0 {
				t.Errorf("got %v after %d calls of Closed", err, p.closed.Load())
			}
			ended.Add(1)
		}))
	}
	wantEcho(t, c, nil)
	s.stop()
	c.Wait()
	if ended.Load() != 10 || p.closed.Load() != 1 || s.closed.Load() != 1 || c.Context().Err() == nil {
		t.Fatalf("%d calls ended; Closed ran %d and %d times", ended.Load(), p.closed.Load(), s.closed.Load())
	}
	_, callErr := c.Call(t.Context(), kindEcho, nil)
	_, streamErr := c.OpenStream(t.Context(), kindEcho)
	for _, err := range []error{callErr, streamErr, c.Send(0, nil), c.SendUrgent(0, nil), c.Go(0, nil, nil)} {
		if !errors.Is(err, ErrNotSent) {
			t.Errorf("got %v, want ErrNotSent", err)
		}
	}
}

func TestWhatHasArrivedIsDeliveredAfterAWriteFails(t *testing.T) {
	s, p := listen(t, Options{}), newPeer()
	p.notes = make(chan []byte) // The reader waits for the test.
	c, far := s.dial(t, Options{Handler: p}), receive(t, s.conns)
	// More than the reader buffers, yet few enough for TCP to send unacknowledged.
	const notes = 5
	for range notes {
		check(t, far.Send(kindNote, noise(readBuffer/2)))
		eventually(t, "the note is written", func() bool { return far.queued.Load() == 0 })
	}
	s.stop()
	eventually(t, "a write fails", func() bool {
		check(t, c.Send(kindIgnore, nil))
		select {
		case <-c.transport.broken:
			return true
		default:
			return false
		}
	})
	for range notes {
		receive(t, p.notes)
	}
	c.Wait()
}

func TestCallIsNotSentOnlyIfItNeverLeft(t *testing.T) {
	s := listen(t, Options{})
	c := s.dial(t, Options{})
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-s.notes
		cancel()
	}()
	for _, notSent := range []bool{false, true} {
		if _, err := c.Call(ctx, kindNote, nil); !errors.Is(err, context.Canceled) || errors.Is(err, ErrNotSent) != notSent {
			t.Errorf("got %v, want ErrNotSent to be %v", err, notSent)
		}
	}
}

func TestCallThatIsGivenUpLeavesNothingPending(t *testing.T) {
	c := listen(t, Options{}).dial(t, Options{})
	giveUp, errs := make(chan struct{}), make(chan error, 1)
	call := func() {
		_, err := c.CallUntil(t.Context(), giveUp, kindIgnore, nil)
		errs <- err
	}
	go call()
	eventually(t, "the call is pending", func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return len(c.pending) == 1
	})
	close(giveUp)
	if err := receive(t, errs); !errors.Is(err, context.Canceled) || errors.Is(err, ErrNotSent) {
		t.Errorf("a call that was sent got %v", err)
	}
	call()
	if err := receive(t, errs); !errors.Is(err, context.Canceled) || !errors.Is(err, ErrNotSent) {
		t.Errorf("a later call got %v", err)
	}
	wantEcho(t, c, []byte("next"))
	eventually(t, "the connection is quiet", c.idle)
}

func TestFullQueuesRefuseAndRecover(t *testing.T) {
	link := new(tap)
	c := listen(t, Options{limits: patient()}).dial(t, Options{DialContext: link.dial, limits: limited(func(l *limits) {
		l.silence = time.Hour
		l.softQueue, l.sendQueue, l.urgentQueue, l.calls = 100<<10, 200<<10, 10<<10, 50
	})})
	wantEcho(t, c, nil)
	link.mute.Store(true)
	body := noise(1 << 10)
	call := func(kind Kind, body []byte) error { return c.Go(kind, body, nil) }
	for _, send := range []func(Kind, []byte) error{call, c.Send, c.SendUrgent} {
		var err error
		for i := 0; i < 300 && err == nil; i++ {
			err = send(kindEcho, body)
		}
		if !errors.Is(err, ErrNotSent) {
			t.Fatalf("got %v, want ErrNotSent", err)
		}
	}
	if !c.Congested() {
		t.Error("a full queue is not congested")
	}
	link.mute.Store(false)
	eventually(t, "the queue drains", c.idle)
	wantEcho(t, c, body)
}

func TestThinClientThatStopsReadingIsHeldBack(t *testing.T) {
	s := listen(t, Options{limits: limited(func(l *limits) { l.softQueue, l.hardQueue, l.silence = 1<<20, 2<<20, time.Hour })})
	link := new(tap)
	c := s.dial(t, Options{Hello: says(Hello{Role: RoleReader}), DialContext: link.dial, limits: patient()})
	wantEcho(t, c, nil)
	link.deaf.Store(true)
	results := make(chan error, 100)
	for range cap(results) {
		check(t, c.Go(kindBig, nil, func(_ []byte, err error) { results <- err }))
	}
	eventually(t, "the server is congested", receive(t, s.conns).Congested)
	link.deaf.Store(false)
	for range cap(results) {
		check(t, receive(t, results))
	}
}

func TestRepliesPastTheHardBoundCloseTheConnection(t *testing.T) {
	s, link := listen(t, Options{limits: limited(func(l *limits) { l.hardQueue, l.silence = 1<<20, time.Hour })}), new(tap)
	c := s.dial(t, Options{DialContext: link.dial, limits: patient()})
	wantEcho(t, c, nil)
	link.deaf.Store(true)
	for range 100 {
		_ = c.Go(kindBig, nil, nil) // The connection may already be gone.
	}
	served := receive(t, s.conns)
	served.Wait()
	if cause := context.Cause(served.Context()); errors.Is(cause, ErrNotSent) {
		t.Errorf("calls that were sent would get %v", cause)
	}
	s.wantLog(t, "cannot take a reply")
}

func BenchmarkCall(b *testing.B) {
	for _, callers := range []int{1, 64} {
		b.Run(fmt.Sprint(callers, "callers"), func(b *testing.B) {
			link := new(tap)
			c := listen(b, Options{}).dial(b, Options{DialContext: link.dial})
			body := noise(128)
			b.ReportAllocs()
			var wg sync.WaitGroup
			for range callers {
				wg.Go(func() {
					for range b.N/callers + 1 {
						must(c.Call(context.Background(), kindEcho, body))
					}
				})
			}
			wg.Wait()
			b.ReportMetric(float64(link.writes.Load())/float64(b.N), "writes/op")
		})
	}
}
