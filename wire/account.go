package wire

// An Account is a connection's part of the memory that many connections share. Only
// Crowded is called by two goroutines at once.
type Account interface {
	// TryResize changes how many bytes the connection has, unless there is no room.
	TryResize(bytes int) bool
	// Set is TryResize for memory that is given back or already in use.
	Set(bytes int)
	// AwaitClient and ClientMoved enclose a wait for the peer to send or to read.
	AwaitClient()
	ClientMoved(bytes int)
	// Crowded reports whether the shared memory is used up.
	Crowded() bool
}

// unbounded is the Account of a connection to a member, whose traffic Raft and the
// member's own admission bound.
type unbounded struct{}

func (unbounded) TryResize(int) bool { return true }
func (unbounded) Set(int)            {}
func (unbounded) AwaitClient()       {}
func (unbounded) ClientMoved(int)    {}
func (unbounded) Crowded() bool      { return false }

func (c *Conn) newAccount() Account {
	if c.opts.NewAccount == nil || c.dialled || c.peer.Role == RoleMember {
		return unbounded{}
	}
	return c.opts.NewAccount(func() { c.fail(errEvicted) })
}

// Crowded reports whether the memory that this connection shares with others is used up,
// so that a long reply should be put off.
func (c *Conn) Crowded() bool { return c.sending.Crowded() }

// accountQueueLocked charges the queue in whole frames, so that a short one costs no lock.
// moved is how many bytes the peer has just taken.
func (c *Conn) accountQueueLocked(moved int) {
	charge := int(c.queued.Load()) / maxFrame * maxFrame
	if c.closed.Load() {
		charge = 0
	}
	if charge == 0 && c.charged == 0 {
		return
	}
	if moved > 0 {
		c.sending.ClientMoved(moved)
	}
	c.charged = charge
	c.sending.Set(charge)
	c.sending.AwaitClient()
}
