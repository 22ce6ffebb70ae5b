package main

import (
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
)

// findDialer returns which of the processes has the other end of a loopback connection. A server
// has one address for all its peers, so only this tells a proxy how far away its caller is.
func findDialer(conn net.Conn, pids []int) (int, error) {
	inode, err := socketInode(conn.RemoteAddr().(*net.TCPAddr), conn.LocalAddr().(*net.TCPAddr))
	if err != nil {
		return 0, fmt.Errorf("look up the socket at %v: %w", conn.RemoteAddr(), err)
	}
	socket := fmt.Sprintf("socket:[%d]", inode)
	for i, pid := range pids {
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // The pattern is well formed.
		for _, file := range files {
			if target, err := os.Readlink(file); err == nil && target == socket {
				return i, nil
			}
		}
	}
	return 0, fmt.Errorf("no server has the connection from %v", conn.RemoteAddr())
}

// socketInode asks the kernel for one TCP socket; see sock_diag(7). Reading all of /proc/net/tcp
// for each connection takes so long that a starting cluster's dials time out.
func socketInode(local, remote *net.TCPAddr) (uint32, error) {
	const (
		byFamily    = 20 // SOCK_DIAG_BY_FAMILY
		requestSize = syscall.NLMSG_HDRLEN + 56
		inodeAt     = syscall.NLMSG_HDRLEN + 68
		all         = ^uint32(0)
	)
	request := struct {
		Header           syscall.NlMsghdr
		Family, Protocol uint8
		_                [2]byte
		States           uint32
		Ports            [4]byte
		Local, Remote    [16]byte
		_                uint32
		Cookie           [2]uint32
	}{
		Header: syscall.NlMsghdr{Len: requestSize, Type: byFamily, Flags: syscall.NLM_F_REQUEST},
		Family: syscall.AF_INET, Protocol: syscall.IPPROTO_TCP, States: all, Cookie: [2]uint32{all, all},
	}
	binary.BigEndian.PutUint32(request.Ports[:], uint32(local.Port)<<16|uint32(remote.Port))
	copy(request.Local[:], local.IP.To4())
	copy(request.Remote[:], remote.IP.To4())

	fd, err := syscall.Socket(syscall.AF_NETLINK, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, syscall.NETLINK_INET_DIAG)
	if err != nil {
		return 0, err
	}
	kernel := os.NewFile(uintptr(fd), "sock_diag")
	defer kernel.Close()
	if err := binary.Write(kernel, binary.NativeEndian, &request); err != nil {
		return 0, err
	}
	reply := make([]byte, 4096)
	if _, err := kernel.Read(reply); err != nil {
		return 0, err
	}
	if binary.NativeEndian.Uint16(reply[4:]) == syscall.NLMSG_ERROR {
		return 0, syscall.Errno(-int32(binary.NativeEndian.Uint32(reply[syscall.NLMSG_HDRLEN:])))
	}
	return binary.NativeEndian.Uint32(reply[inodeAt:]), nil
}
