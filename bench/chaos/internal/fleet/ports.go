package fleet

import (
	"fmt"
	"math/rand/v2"
	"net"
)

// Systems hand out ports from 32768 or higher to those who ask for any.
const firstPort, lastPort = 20000, 32000

// reserve returns a loopback address that stays free while its node is down.
// The system will not hand it out, and other fleets keep off because we hold the
// UDP port of the same number.
func (f *Fleet) reserve() (addr string, err error) {
	for range 100 {
		addr = fmt.Sprintf("127.0.0.1:%d", firstPort+rand.IntN(lastPort-firstPort))
		var token net.PacketConn
		if token, err = net.ListenPacket("udp", addr); err != nil {
			continue
		}
		var l net.Listener
		if l, err = net.Listen("tcp", addr); err == nil {
			f.ports = append(f.ports, token)
			return addr, l.Close()
		}
		token.Close()
	}
	return "", fmt.Errorf("finding a free port: %w", err)
}
