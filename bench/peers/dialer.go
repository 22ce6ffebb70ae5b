package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
)

// findDialer returns which of the processes has the other end of a loopback connection. A server
// has one address for all its peers, so only this tells a proxy how far its caller is. It needs
// Linux's /proc.
func findDialer(conn net.Conn, pids []int) (int, error) {
	table, err := os.ReadFile("/proc/net/tcp")
	if err != nil {
		return 0, err
	}
	port := func(a net.Addr) string { return fmt.Sprintf(":%04X", a.(*net.TCPAddr).Port) }
	const local, remote, inode = 1, 2, 9 // The table's columns.
	sockets := map[string]bool{}
	for line := range strings.Lines(string(table)) {
		f := strings.Fields(line)
		if len(f) > inode && strings.HasSuffix(f[local], port(conn.RemoteAddr())) && strings.HasSuffix(f[remote], port(conn.LocalAddr())) {
			sockets["socket:["+f[inode]+"]"] = true
		}
	}
	for i, pid := range pids {
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // The pattern is well formed.
		for _, file := range files {
			if target, err := os.Readlink(file); err == nil && sockets[target] {
				return i, nil
			}
		}
	}
	return 0, fmt.Errorf("no server has the connection from %v", conn.RemoteAddr())
}
