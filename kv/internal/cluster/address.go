package cluster

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// reachable turns a listener's address into one that others can dial. For a
// listener on all interfaces that is the machine's first routable address,
// IPv4 if it has one.
func reachable(addr net.Addr) string {
	parsed, err := netip.ParseAddrPort(addr.String())
	host, port, _ := net.SplitHostPort(addr.String())
	if port == "" || !isWildcard(host) {
		return addr.String()
	}
	best := net.IPv4(127, 0, 0, 1)
	own, _ := net.InterfaceAddrs() // Without them, loopback is all there is.
	for _, a := range own {
		n, ok := a.(*net.IPNet)
		if !ok || !n.IP.IsGlobalUnicast() {
			continue
		}
		if n.IP.To4() != nil {
			return net.JoinHostPort(n.IP.String(), port)
		}
		if best.IsLoopback() && err == nil && parsed.Addr().Is6() {
			best = n.IP
		}
	}
	return net.JoinHostPort(best.String(), port)
}

func isWildcard(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "" || err == nil && ip.WithZone("").Unmap().IsUnspecified()
}

// checkAdvertised refuses an address that leads every peer to itself, or nowhere.
// One that is not a host and a port is left to the dialer to understand.
func checkAdvertised(addr string) error {
	host, port, _ := net.SplitHostPort(addr)
	if number, err := strconv.Atoi(port); port != "" && isWildcard(host) || err == nil && number == 0 {
		return fmt.Errorf("%w: other nodes could not dial the advertised address %s; advertise this machine's own name or address, with its port", fault.ErrInvalid, addr)
	}
	return nil
}
