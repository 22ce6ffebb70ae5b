// Package guard decides whether an address may be served without protection.
package guard

import (
	"fmt"
	"net"
	"net/netip"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// Check refuses a port that other machines can reach, unless the cluster is
// secured (so that callers need a token) and the port has a certificate (so that
// tokens cannot be overheard), or the operator has allowed it as insecure. The
// error matches fault.ErrInvalid.
func Check(addr net.Addr, secured, hasTLS, insecure bool) error {
	if insecure || secured && hasTLS || Local(addr) {
		return nil
	}
	var risk, remedy string
	switch {
	case secured:
		risk, remedy = "tokens and data would travel to %v unencrypted", "give the port a certificate (--tls-cert, --tls-key)"
	case hasTLS:
		risk, remedy = "anyone who reaches %v could read and change everything", "give the cluster a secret (--secret-file)"
	default:
		risk, remedy = "anyone who reaches %v could read and change everything", "give the cluster a secret (--secret-file) and the port a certificate (--tls-cert, --tls-key)"
	}
	return fmt.Errorf("%w: %s; listen on 127.0.0.1, or %s, or accept the risk (--insecure)", fault.ErrInvalid, fmt.Sprintf(risk, addr), remedy)
}

// Local reports whether only this machine can reach addr. An address that it
// cannot make sense of is not local, and no name is looked up.
func Local(addr net.Addr) bool {
	switch addr := addr.(type) {
	case nil:
		return false
	case *net.UnixAddr:
		return true
	default:
		parsed, err := netip.ParseAddrPort(addr.String())
		return err == nil && parsed.Addr().Unmap().IsLoopback()
	}
}
