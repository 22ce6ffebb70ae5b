package guard

import (
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// named is an address of a network that the guard knows nothing about.
type named string

func (named) Network() string  { return "overlay" }
func (n named) String() string { return string(n) }

func tcp(ip string) net.Addr { return &net.TCPAddr{IP: net.ParseIP(ip), Port: 6379} }

func TestLocalPortsNeedNothing(t *testing.T) {
	for _, addr := range []net.Addr{
		tcp("127.0.0.1"), tcp("127.8.9.10"), tcp("::1"), tcp("::ffff:127.0.0.1"),
		&net.UnixAddr{Net: "unix", Name: "kv.sock"}, named("127.0.0.1:80"),
	} {
		if err := Check(addr, false, false, false); err != nil {
			t.Errorf("%v: %v", addr, err)
		}
	}
}

func TestOtherPortsNeedATokenAndACertificate(t *testing.T) {
	for _, addr := range []net.Addr{
		tcp("0.0.0.0"), tcp("::"), tcp(""), tcp("192.0.2.1"), tcp("2001:db8::1"), named("localhost.example:80"), nil,
	} {
		for _, c := range []struct {
			secured, hasTLS, insecure bool
			advice                    []string // None if the port is allowed.
		}{
			{advice: []string{"--secret-file", "--tls-cert", "--insecure"}},
			{secured: true, advice: []string{"--tls-cert", "--insecure"}},
			{hasTLS: true, advice: []string{"--secret-file", "--insecure"}},
			{secured: true, hasTLS: true},
			{insecure: true},
		} {
			err := Check(addr, c.secured, c.hasTLS, c.insecure)
			if refused := errors.Is(err, fault.ErrInvalid); refused != (err != nil) || refused != (c.advice != nil) {
				t.Fatalf("%v with %+v: got %v", addr, c, err)
			}
			for _, flag := range c.advice {
				if !strings.Contains(err.Error(), flag) {
					t.Errorf("%v with %+v: %q does not mention %s", addr, c, err, flag)
				}
			}
		}
	}
}
