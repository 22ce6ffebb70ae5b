//go:build !linux

package wire

import "net"

// WithRawIO returns c: only Linux has raw socket calls here.
func WithRawIO(c net.Conn) net.Conn { return c }
