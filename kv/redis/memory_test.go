package redis

import (
	"bytes"
	"context"
	"net"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/pogokv/pogokv/kv"
)

const memoryPort = "127.0.0.1:6379" // Only a name: no socket is opened.

// A memoryCluster is three nodes under fake time, on a network in memory. The
// first node serves Redis with the default limits.
type memoryCluster struct {
	t         *testing.T
	dbs       [3]*kv.DB
	listeners map[string]*memoryListener
	relays    sync.WaitGroup

	mu           sync.Mutex
	delay        time.Duration // Of each message between nodes.
	stalledUntil time.Time     // No message between nodes arrives before it.
}

// inMemoryCluster must not run beside other tests, because yamux keeps a
// process-wide pool of timers, and a timer cannot cross between real and fake
// time. Two garbage collections empty that pool.
func inMemoryCluster(t *testing.T, test func(*testing.T, *memoryCluster)) {
	emptyPools := func() { runtime.GC(); runtime.GC() }
	emptyPools()
	defer emptyPools()
	synctest.Test(t, func(t *testing.T) {
		c := &memoryCluster{t: t, listeners: map[string]*memoryListener{}, delay: time.Millisecond}
		t.Cleanup(c.relays.Wait)
		members := []string{"127.0.0.1:1", "127.0.0.1:2", "127.0.0.1:3"}
		for _, addr := range append(members, memoryPort) {
			c.listeners[addr] = &memoryListener{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
		}
		var opening sync.WaitGroup
		for i, addr := range members {
			config := kv.Config{Dir: t.TempDir(), Listener: c.listeners[addr], Join: members, Nests: 4, DialContext: c.dial}
			opening.Go(func() { c.dbs[i] = openDB(t, config) })
		}
		opening.Wait()
		served := make(chan error)
		go func() { served <- Serve(t.Context(), c.dbs[0], c.listeners[memoryPort], Options{}) }()
		t.Cleanup(func() { must(t, <-served) })
		test(t, c)
	})
}

// stall holds up all messages between nodes for d, from now.
func (c *memoryCluster) stall(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stalledUntil = time.Now().Add(d)
}

func (c *memoryCluster) setDelay(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.delay = d
}

// goRedis returns a client whose timeouts and retries are the defaults.
func (c *memoryCluster) goRedis() *goredis.Client {
	client := port{addr: memoryPort}.goRedis(c.t, goredis.Options{Dialer: c.dial})
	must(c.t, client.Ping(c.t.Context()).Err())
	return client
}

func (c *memoryCluster) rawClient() *rawClient {
	socket, err := c.dial(c.t.Context(), "tcp", memoryPort)
	must(c.t, err)
	return newRawClient(c.t, socket)
}

func (c *memoryCluster) dial(ctx context.Context, _, addr string) (net.Conn, error) {
	l := c.listeners[addr]
	client, clientRelay := net.Pipe()
	server, serverRelay := net.Pipe()
	select {
	case l.conns <- server:
	case <-l.closed:
		return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	c.relay(serverRelay, clientRelay, addr != memoryPort)
	c.relay(clientRelay, serverRelay, addr != memoryPort)
	return client, nil
}

// relay buffers one direction of a connection, as a kernel would.
func (c *memoryCluster) relay(to, from net.Conn, betweenNodes bool) {
	type packet struct {
		data []byte
		due  time.Time
	}
	capacity := 32 // Half a MiB, so that a client that does not read soon blocks the port.
	if betweenNodes {
		capacity = 4096
	}
	packets := make(chan packet, capacity)
	c.relays.Go(func() {
		defer close(packets)
		for buf := make([]byte, 16<<10); ; {
			n, err := from.Read(buf)
			if err != nil {
				return
			}
			p := packet{data: bytes.Clone(buf[:n])}
			if betweenNodes {
				c.mu.Lock()
				p.due = time.Now().Add(max(c.delay, time.Until(c.stalledUntil)))
				c.mu.Unlock()
			}
			packets <- p
		}
	})
	c.relays.Go(func() {
		defer to.Close()
		for p := range packets {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data)
		}
	})
}

type memoryListener struct {
	addr   string
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *memoryListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *memoryListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *memoryListener) Addr() net.Addr {
	addr, _ := net.ResolveTCPAddr("tcp", l.addr)
	return addr
}
