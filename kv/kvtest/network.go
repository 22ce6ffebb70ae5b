package kvtest

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/pogokv/pogokv/kv/internal/sim/memnet"
)

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// A network connects a cluster's nodes, through sockets or in memory.
type network interface {
	// reserve gives a node the address that it keeps through restarts.
	reserve(node int) (addr string, err error)
	listen(node int, addr string) (net.Listener, error)
	// dialer dials from beside a node.
	dialer(node int) dialFunc
	// clientDialer dials from a place that is never cut off or slowed.
	clientDialer() dialFunc
	isolate(node int)
	throttle(node, bytesPerSecond int)
	heal()
	close()
}

// A MemoryNetwork is what Options.Memory takes. A node's host has the node's name.
type MemoryNetwork = memnet.Network

// NewMemoryNetwork returns a network in memory with the same round trip everywhere.
func NewMemoryNetwork(rtt time.Duration) *MemoryNetwork {
	return memnet.New(func(memnet.Route) time.Duration { return rtt / 2 })
}

// NewPairedNetwork returns a network in memory on which rtt gives the round trip between nodes a
// and b. A host that is no node is as far from the others as node 0 is.
func NewPairedNetwork(rtt func(a, b int) time.Duration) *MemoryNetwork {
	return memnet.New(func(r memnet.Route) time.Duration { return rtt(NodeOf(r.From), NodeOf(r.To)) / 2 })
}

// NodeOf returns the node at a host of a MemoryNetwork, or 0 for any other host.
func NodeOf(host string) int {
	number, err := strconv.Atoi(strings.TrimPrefix(host, "n"))
	if err != nil {
		return 0
	}
	return number - 1
}

// clientHost is the host in a MemoryNetwork from which Cluster.Dial dials.
const clientHost = "client"

type inMemory struct{ *memnet.Network }

// reserve gives an IP address, because a lone node does not found a cluster through a name.
func (m inMemory) reserve(node int) (string, error) {
	return fmt.Sprintf("127.0.0.%d:7000", node+1), nil
}

func (m inMemory) listen(node int, addr string) (net.Listener, error) {
	return m.Listen(name(node), addr)
}

func (m inMemory) dialer(node int) dialFunc { return m.Dialer(name(node)) }
func (m inMemory) clientDialer() dialFunc   { return m.Dialer(clientHost) }
func (m inMemory) isolate(node int)         { m.impair(node, memnet.Condition{Cut: true}) }
func (m inMemory) heal()                    { m.Heal() }
func (m inMemory) close()                   {}

func (m inMemory) throttle(node, bytesPerSecond int) {
	m.impair(node, memnet.Condition{BytesPerSecond: bytesPerSecond})
}

func (m inMemory) impair(node int, c memnet.Condition) {
	across := memnet.Across(name(node))
	m.Impair(func(r memnet.Route) bool { return across(r) && r.From != clientHost && r.To != clientHost }, c)
}
