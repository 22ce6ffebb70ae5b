package node

import (
	"context"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/lease"
	"github.com/pogokv/pogokv/kv/internal/route"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// lingerTime bounds each wait of a closing node: for its clients' calls, for its
// transactions, and for the return of its holds and leases. The waits spare others an unknown
// outcome, or a lock or lease to wait out.
const lingerTime = 250 * time.Millisecond

// Close stops the node. It must be called once.
func (n *Node) Close() error {
	n.front.Drain()
	n.linger(n.front.Busy)
	n.closing.Store(true)
	n.linger(n.coordinator.Busy)
	n.linger(n.LettingGo)
	n.flush(n.Holder.Close())
	n.end(fault.ErrClosed)
	err := n.Cluster.Close()
	n.wait()
	return err
}

func (n *Node) linger(busy func() bool) {
	for start := time.Now(); busy() && n.Life.Err() == nil && time.Since(start) < lingerTime; {
		time.Sleep(time.Millisecond)
	}
}

// flush waits until what was sent to each keeper has arrived, which the answer to any
// later request proves.
func (n *Node) flush(keepers []lease.Link) {
	ctx, cancel := context.WithTimeout(n.Life, lingerTime)
	defer cancel()
	answered := make(chan struct{}, len(keepers))
	for _, keeper := range keepers {
		n.Send(keeper.Node(), &msg.Request{Verb: msg.Inquire}, func(route.Answer) { answered <- struct{}{} })
	}
	for range keepers {
		select {
		case <-answered:
		case <-ctx.Done():
		}
	}
}

// wait returns when the node's own goroutines have ended.
func (n *Node) wait() {
	n.loops.Wait()
	if n.Cluster != nil {
		n.front.Close()
		n.coordinator.Close()
		n.reads.Close()
	}
}
