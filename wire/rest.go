package wire

import "time"

// Among many members most connections are unused, and their keepalives would be most of what
// an idle member sends. So an end of such a connection rests: it asks for few keepalives, and
// gives its peer longer. It stops resting as soon as it sends anything.
const (
	// restAbove is how many connections a Mesh must have before any may rest.
	restAbove = 8
	// restFactor is how many times as long apart keepalives are while both ends rest.
	restFactor = 10
	// restMisses is how many of those keepalives may fail to come.
	restMisses = 3
)

// A pacer decides when one end rests and sends keepalives. Its times are the transport's age.
type pacer struct {
	limits   *limits
	resting  bool
	usedAt   time.Duration // When this end last needed its peer.
	wokeAt   time.Duration // When it last stopped resting.
	signalAt time.Duration // When it last asked for a keepalive to be sent.
}

// tick takes in whether this end needs its peer, and whether the peer needs this end. It
// reports whether to send a keepalive.
func (p *pacer) tick(now time.Duration, inUse, peerWaits bool) (send bool) {
	was := p.resting
	if inUse {
		p.usedAt = now
	}
	if p.resting = now-p.usedAt > p.limits.silence; was && !p.resting {
		p.wokeAt = now
	}
	if was && p.resting && !peerWaits && now-p.signalAt < restFactor*p.limits.keepalive {
		return false
	}
	p.signalAt = now
	return true
}

// silentSince returns the time from which the peer's silence counts against it.
func (p *pacer) silentSince(heard time.Duration) time.Duration {
	if p.resting {
		return heard + restMisses*restFactor*p.limits.keepalive
	}
	return max(heard, p.wokeAt)
}

// pace has a keepalive sent if p says so.
func (c *Conn) pace(p *pacer, now time.Duration) {
	inUse := !c.mayRest.Load() || !c.idle()
	c.mu.Lock()
	defer c.mu.Unlock()
	// Bytes that came after the peer's last keepalive may be the start of a slow message.
	peerWaits := !c.peerResting || c.transport.lastHeard() > c.peerClockAt
	if p.tick(now, inUse || c.writer.sentMessages, peerWaits) {
		c.keepaliveDue, c.resting = true, p.resting
		c.wakeWriterLocked()
	}
}

// publishLocked makes conns the current connections, and tells them whether they may rest.
func (m *Mesh) publishLocked(conns map[uint64]*Conn) {
	m.current.Store(&conns)
	for _, c := range conns {
		c.mayRest.Store(len(conns) > restAbove && c.self.Role == RoleMember && c.peer.Role == RoleMember)
	}
}
