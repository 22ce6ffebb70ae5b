//go:build !linux || race

package wire

import "net"

func direct(c net.Conn) net.Conn { return c }
