package main

import (
	"bytes"
	"context"
	"net"
	"sync"
	"time"
)

// maxInFlight bounds the reads that a link holds in each direction.
const maxInFlight = 4096

// A proxy passes TCP connections on, and delays their bytes both ways.
type proxy struct {
	listener net.Listener
	stop     context.CancelFunc
	workers  sync.WaitGroup
}

// A delayer says how long the bytes of a new connection take each way. An error refuses it.
type delayer func(net.Conn) (time.Duration, error)

func fixed(delay time.Duration) delayer {
	return func(net.Conn) (time.Duration, error) { return delay, nil }
}

func startProxy(target string, delay delayer) (*proxy, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &proxy{listener: l, stop: stop}
	p.workers.Go(func() {
		for {
			near, err := l.Accept()
			if err != nil {
				return
			}
			p.workers.Go(func() { link(ctx, near, target, delay) })
		}
	})
	return p, nil
}

func (p *proxy) close() {
	p.stop()
	_ = p.listener.Close()
	p.workers.Wait()
}

func link(ctx context.Context, near net.Conn, target string, delayOf delayer) {
	defer near.Close()
	delay, err := delayOf(near)
	if err != nil {
		return
	}
	far, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	defer context.AfterFunc(ctx, func() { _, _ = near.Close(), far.Close() })()
	var both sync.WaitGroup
	both.Go(func() { relay(far, near, delay) })
	both.Go(func() { relay(near, far, delay) })
	both.Wait()
}

// relay closes to once from has ended, and all that it sent is delivered.
func relay(to, from net.Conn, delay time.Duration) {
	type parcel struct {
		data []byte
		due  time.Time
	}
	parcels := make(chan parcel, maxInFlight)
	go func() {
		defer close(parcels)
		buf := make([]byte, 64<<10)
		for n, err := from.Read(buf); err == nil; n, err = from.Read(buf) {
			parcels <- parcel{bytes.Clone(buf[:n]), time.Now().Add(delay)}
		}
	}()
	defer to.Close()
	for p := range parcels {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data) // If it has closed, the other direction closes from.
	}
}
