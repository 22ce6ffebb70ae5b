package wire

// cork keeps the writer asleep for the replies to a batch of calls, unless they
// outgrow smallBatch.
func (c *Conn) cork() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.corked = true
}

// uncork sends those replies, on the reader's own goroutine if the writer still
// sleeps. If the socket is full the reader then waits, as it may in holdBack, and
// cannot notice that the peer is silent. A stream often fills the socket, so while
// one is open the replies are left to the writer.
func (c *Conn) uncork() {
	w, streaming := &c.writer, c.link.tethers.inUse()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.corked = false; !c.writerIdle || !w.hasWorkLocked() {
		return
	}
	if streaming {
		c.wakeWriterLocked()
		return
	}
	c.writerIdle = false
	w.takeLocked()
	c.mu.Unlock()
	w.write() // After a failure every later write fails too, and the reading ends.
	c.mu.Lock()
	w.recycleLocked()
	if c.writerIdle = true; w.hasWorkLocked() {
		c.wakeWriterLocked()
	}
}
