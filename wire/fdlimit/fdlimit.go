// Package fdlimit keeps clients from using up the process's file descriptors,
// which a node needs for its storage and its peers.
//
// The system always hands out the lowest free descriptor. So if every port turns
// away a client whose connection got one of the highest, those stay free for
// other uses, however many ports, nodes and other files the process has. Nothing
// needs to be counted.
package fdlimit

import (
	"net"
	"syscall"
)

// Reserve returns how many descriptors, just below the limit on open files, are
// kept from clients: an eighth of the limit, from 64 to 1,024, and at most half.
func Reserve() int { return reserve(limit()) }

func reserve(limit int) int { return min(max(limit/8, 64), 1024, limit/2) }

// InReserve reports whether c holds one of the reserved descriptors. It is false
// for a connection that shows no descriptor, such as one in memory.
func InReserve(c net.Conn) bool {
	switch c := c.(type) {
	case syscall.Conn:
		raw, err := c.SyscallConn()
		if err != nil {
			return false
		}
		reserved, limit := false, limit()
		// Control fails only on a closed connection, which holds no descriptor.
		_ = raw.Control(func(fd uintptr) { reserved = fd >= uintptr(limit-reserve(limit)) })
		return reserved
	case interface{ NetConn() net.Conn }: // A wrapper, such as *tls.Conn.
		return InReserve(c.NetConn())
	}
	return false
}
