package wire

const (
	// callWindow is how many bytes of the stream of calls one node may send another
	// before they are read. Urgent messages, keepalives and credits go regardless, and
	// so never queue behind much more than this in the sockets' buffers.
	callWindow = 1 << 20
	// minCredit is the least that is worth a credit.
	minCredit = callWindow / 4
)

// A window counts those bytes, in both directions. The connection's lock guards it.
type window struct {
	// off is for thin clients. They get nothing urgent, and a listener that has
	// stopped reading from one would not read the credit that it needs to go on.
	off    bool
	unread int // Bytes sent that the peer has not credited.
	owed   int // Bytes read that the next credit is to name.
}

func (w *window) open() bool { return w.off || w.unread < callWindow }

// creditCounter returns the function by which the reader counts what it takes.
func (c *Conn) creditCounter() func(bytes int) {
	taken := 0
	return func(bytes int) {
		if c.window.off {
			return
		}
		if taken += bytes; taken >= minCredit {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.window.owed, taken = c.window.owed+taken, 0
			c.wakeWriterLocked()
		}
	}
}

func (c *Conn) receiveCredit(bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	shut := !c.window.open()
	if c.window.unread -= bytes; shut {
		c.wakeWriterLocked()
	}
}
