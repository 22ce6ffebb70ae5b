package replica

import (
	"fmt"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// A rollCall shows that the voters which a change of configuration would leave are alive, by
// having them log an empty entry. The old voters alone can commit the start of a joint change,
// and a group that then lacks a majority of the new ones can neither go on nor go back. A recent
// heartbeat would prove too little: its sender may have died just before the change was asked for.
type rollCall struct {
	voters []ID
	index  uint64 // Of the empty entry, or zero before the roll call has begun.
}

// begin has the leader r propose the entry.
func (c *rollCall) begin(r *replica, voters []ID) error {
	if err := r.raft.Propose(nil); err != nil {
		return fault.Unavailable(err)
	}
	r.takeReady()
	c.voters, c.index = voters, r.log.last()
	return nil
}

// answered reports whether most of the voters have logged the entry. It fails once too many are down for that.
func (c *rollCall) answered(r *replica) (bool, error) {
	logged, down := 0, 0
	for _, id := range c.voters {
		switch p := r.peers().find(id); {
		case id != r.id && (p == nil || !p.isUp(r.ticks)):
			down++
		case id == r.id || p.match >= c.index:
			logged++
		}
	}
	if 2*down >= len(c.voters) {
		return false, fmt.Errorf("%w: too few of the voters that nest %d would be left with answer", fault.ErrUnavailable, r.group.nest)
	}
	return 2*logged > len(c.voters), nil
}
