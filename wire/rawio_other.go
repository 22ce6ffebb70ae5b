//go:build !linux

package wire

import "net"

// withRawIO returns c: only Linux has raw socket calls here.
func withRawIO(c net.Conn) net.Conn { return c }
