package wire

import (
	"fmt"
	"time"
)

const (
	// maxPardons bounds how often one silence is put down to our own stalls.
	maxPardons = 3
	// retireBeats is how long a retired connection may finish its work.
	retireBeats = 10
)

// A watchdog decides when a peer is dead. Its times are the link's age.
type watchdog struct {
	limits  *limits
	due     time.Duration // When it asked to be run next.
	grace   time.Duration // No verdict comes before this.
	pardons int
}

// check returns the verdict at now, given when the peer was last heard and when
// the current write began, or else how long to sleep.
//
// Running late means that this process was frozen or starved. The peer's bytes
// may then be waiting unread, so it gets time for another beat to arrive.
func (w *watchdog) check(now, heard, writingSince time.Duration) (time.Duration, error) {
	l := w.limits
	silent := now-heard >= l.silence
	stalled := writingSince != 0 && now-writingSince >= l.stall
	if !silent && !stalled {
		w.pardons = 0
	}
	if now-w.due > l.beat/2 && w.pardons < maxPardons {
		w.pardons++
		w.grace = now + 2*l.beat
	}
	switch {
	case now < w.grace:
	case silent:
		return 0, fmt.Errorf("the peer has been silent for %v", l.silence)
	case stalled:
		return 0, fmt.Errorf("the peer has not read for %v", l.stall)
	}
	sleep := min(l.beat, max(heard+l.silence, w.grace)-now)
	w.due = now + sleep
	return sleep, nil
}

// watch sends beats and judges the peer until the connection ends.
func (c *Conn) watch() {
	period := c.opts.limits.beat
	dog := watchdog{limits: c.opts.limits, due: c.link.age() + period}
	timer := time.NewTimer(period)
	defer timer.Stop()
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-timer.C:
		}
		now := c.link.age()
		sleep, err := dog.check(now, c.link.lastHeard(), time.Duration(c.writingSince.Load()))
		if err != nil {
			c.fail(fmt.Errorf("connection to %s lost: %w", c.remote, err))
			return
		}
		if at := time.Duration(c.retiredAt.Load()); at != 0 && now-at >= period/2 && (c.quiet() || now-at >= retireBeats*period) {
			c.Close()
			return
		}
		c.mu.Lock()
		c.beatDue = true
		c.wakeWriterLocked()
		c.mu.Unlock()
		timer.Reset(sleep)
	}
}

// retire closes the connection once the work on it is done.
func (c *Conn) retire() { c.retiredAt.CompareAndSwap(0, int64(c.link.age())) }

func (c *Conn) quiet() bool {
	streams := c.session.NumStreams()
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.pending) == 0 && c.unanswered.Load() <= 0 && c.queued.Load() == 0 && streams == 0
}

func (c *Conn) hearBeat(b beat) {
	now := c.link.age()
	if sample := now - b.echo - b.held; b.echo > 0 && sample > 0 && sample <= now {
		c.observeRTT(sample)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.peerClock == 0 { // Answer the first at once, for an early measurement.
		c.beatDue = true
		c.wakeWriterLocked()
	}
	c.peerClock, c.peerClockAt = b.clock, now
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
