package node

import (
	"context"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/lease"
	"github.com/pogokv/pogokv/kv/internal/route"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// lingerTime bounds each of the waits with which a closing node spares others an
// unknown outcome, a lock or a lease to wait out.
const lingerTime = 250 * time.Millisecond

// Close stops the node. It must be called once.
func (n *Node) Close() error {
	n.front.Drain()
	n.linger(n.front.Busy)
	n.closing.Store(true)
	n.linger(n.coordinator.Busy)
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

// flush waits until what was sent down each link has arrived, which the answer to
// any later request proves.
func (n *Node) flush(links []lease.Link) {
	ctx, cancel := context.WithTimeout(n.Life, lingerTime)
	defer cancel()
	answered := make(chan struct{}, len(links))
	for _, link := range links {
		n.Send(link.Node(), &msg.Request{Verb: msg.Inquire}, func(route.Answer) { answered <- struct{}{} })
	}
	for range links {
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
	}
}
