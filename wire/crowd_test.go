package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"
)

// beatless leaves nothing but the code under test to wake a writer.
func beatless() *limits {
	return limited(func(l *limits) { l.beat, l.silence = time.Hour, 2*time.Hour })
}

// asleep returns once both writers wait, and the beats that open a connection are past.
func asleep(t *testing.T, a, b *Conn) {
	t.Helper()
	for range 3 {
		wantEcho(t, a, nil)
	}
	eventually(t, "the writers sleep", func() bool { return sleeps(a) && sleeps(b) })
}

func sleeps(c *Conn) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.writerIdle
}

func TestCrowdHoldsSmallCallsUntilItHasSettled(t *testing.T) {
	for name, release := range map[string]func(*Crowd, *Conn){
		"the last one resumes": func(cr *Crowd, _ *Conn) { cr.settle() },
		"too many take a turn": func(cr *Crowd, _ *Conn) {
			for range maxHeldTurns {
				cr.stir()
				cr.settle()
			}
		},
		"much is queued":    func(_ *Crowd, c *Conn) { check(t, c.Send(kindIgnore, make([]byte, smallBatch))) },
		"an urgent message": func(_ *Crowd, c *Conn) { check(t, c.SendUrgent(kindIgnore, nil)) },
	} {
		crowd, s := new(Crowd), listen(t, Options{limits: beatless()})
		c := s.dial(t, Options{Crowd: crowd, limits: beatless()})
		asleep(t, c, receive(t, s.conns))
		eventually(t, "the crowd is still", func() bool { return crowd.stirring.Load() == 0 })
		crowd.stir()
		for range 10 {
			check(t, c.Send(kindNote, []byte("held")))
		}
		if !sleeps(c) || c.queued.Load() == 0 {
			t.Errorf("%s: nothing was held", name)
		}
		release(crowd, c)
		for range 10 {
			receive(t, s.notes)
		}
	}
}

func TestCrowdLeavesNoCallBehind(t *testing.T) {
	crowd, s := new(Crowd), listen(t, Options{limits: beatless()})
	var conns []*Conn
	for range 3 {
		conns = append(conns, s.dial(t, Options{Hello: says(Hello{Role: RoleWriter}), Crowd: crowd, limits: beatless()}))
	}
	doomed := conns[2]
	var callers sync.WaitGroup
	for caller := range 24 {
		callers.Go(func() {
			for i := range 300 {
				c, wait := conns[(caller+i)%len(conns)], patience
				if i%7 == 0 {
					wait = time.Duration(i) * time.Microsecond
				}
				if caller == 0 && i == 200 {
					doomed.Close()
				}
				ctx, cancel := context.WithTimeout(t.Context(), wait)
				body := fmt.Append(nil, caller, i)
				reply, err := c.Call(ctx, kindEcho, body)
				cancel()
				late := errors.Is(err, context.DeadlineExceeded)
				if excused := late && wait < patience || !late && err != nil && c == doomed; !excused && !bytes.Equal(reply, body) {
					t.Errorf("sent %q, got %q, %v", body, reply, err)
					return
				}
			}
		})
	}
	callers.Wait()
	eventually(t, "the crowd is still", func() bool { return crowd.stirring.Load() == 0 })
}

func TestCrowdHoldsNoListenersReplies(t *testing.T) {
	crowd := new(Crowd)
	crowd.stir()
	c := listen(t, Options{Crowd: crowd, limits: beatless()}).dial(t, Options{limits: beatless()})
	for range 3 {
		wantEcho(t, c, nil)
	}
}
