//go:build !linux

package main

import (
	"errors"
	"net"
)

func findDialer(net.Conn, []int) (int, error) { return 0, errors.ErrUnsupported }
