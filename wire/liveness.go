package wire

import (
	"errors"
	"fmt"
	"time"
)

const (
	// maxExtensions bounds how often a silent peer gets more time because we stalled.
	maxExtensions = 3
	// drainKeepalives is for how many keepalives a draining connection may finish its work.
	drainKeepalives = 20
)

// A watchdog decides when a peer is dead. Its times are the transport's age.
type watchdog struct {
	limits     *limits
	due        time.Duration // When it asked to be run next.
	grace      time.Duration // The peer is not declared dead before this.
	extensions int
}

// check returns an error if the peer is dead, given when it was last heard and when
// the current write began. Otherwise it returns how long to sleep.
//
// Running late means that this process was frozen or starved. The peer's bytes
// may then be waiting unread, so it gets time for another keepalive to arrive.
func (w *watchdog) check(now, heard, writingSince time.Duration) (time.Duration, error) {
	l := w.limits
	silent := now-heard >= l.silence
	stalled := writingSince != 0 && now-writingSince >= l.stall
	if !silent && !stalled {
		w.extensions = 0
	}
	if now-w.due > l.keepalive/2 && w.extensions < maxExtensions {
		w.extensions++
		w.grace = now + 2*l.keepalive
	}
	switch {
	case now < w.grace:
	case silent:
		return 0, fmt.Errorf("the peer has been silent for %v", l.silence)
	case stalled:
		return 0, fmt.Errorf("the peer has not read for %v", l.stall)
	}
	sleep := min(l.keepalive, max(heard+l.silence, w.grace)-now)
	w.due = now + sleep
	return sleep, nil
}

// watch sends keepalives and runs the watchdog until the connection ends.
func (c *Conn) watch() {
	period := c.opts.limits.keepalive
	limits := *c.opts.limits
	if c.peer.Role != RoleMember {
		limits.silence *= 2 // No call waits for such a peer, and its program may pause.
	}
	dog := watchdog{limits: &limits, due: c.transport.age() + period}
	pacer := pacer{limits: &limits}
	timer := time.NewTimer(period)
	defer timer.Stop()
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-timer.C:
		}
		now := c.transport.age()
		c.pace(&pacer, now)
		sleep, err := dog.check(now, pacer.silentSince(c.transport.lastHeard()), time.Duration(c.writingSince.Load()))
		if !c.Authorized() {
			err = errors.New("the peer's secret or token is no longer good")
		}
		if err != nil {
			c.fail(fmt.Errorf("connection to %s lost: %w", c.remote, err))
			return
		}
		if at := time.Duration(c.drainingSince.Load()); at != 0 && now-at >= period/2 && (c.idle() || now-at >= drainKeepalives*period) {
			c.Close()
			return
		}
		timer.Reset(sleep)
	}
}

// drain closes the connection once the work on it is done.
func (c *Conn) drain() { c.drainingSince.CompareAndSwap(0, int64(c.transport.age())) }

func (c *Conn) idle() bool {
	streams := c.session.NumStreams()
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.pending) == 0 && c.unanswered.Load() <= 0 && c.queued.Load() == 0 && streams == 0
}

func (c *Conn) receiveKeepalive(b keepalive) {
	now := c.transport.age()
	if sample := now - b.echo - b.held; b.echo > 0 && sample > 0 && sample <= now {
		c.observeRTT(sample)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.peerClock == 0 { // Answer the first at once, for an early measurement.
		c.keepaliveDue = true
		c.wakeWriterLocked()
	}
	c.peerClock, c.peerClockAt, c.peerResting = b.clock, now, b.resting
}

// observeRTT believes a lower sample at once and a higher one slowly, because
// queues and schedulers only ever add time.
func (c *Conn) observeRTT(sample time.Duration) {
	s := int64(sample)
	if least := c.leastRTT.Load(); least == 0 || s < least {
		c.leastRTT.Store(s)
	}
	if old := c.rtt.Load(); old != 0 && s > old {
		s = old + (s-old)/8
	}
	c.rtt.Store(s)
}
