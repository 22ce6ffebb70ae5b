package wire

import (
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
)

// kindProof is the one Kind that this package keeps for itself; see [Conn.Prove].
const kindProof Kind = 255

// baseTLS serves both ends. TLS proves that the peer holds the private key of its certificate.
// Asking the keyring whose key that is takes the place of checking a chain and a host name.
func baseTLS() *tls.Config {
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		ClientAuth:                  tls.RequireAnyClientCert,
		InsecureSkipVerify:          true,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}
}

// secureDialler runs the dialler's side of TLS. It lists the keys by which it would know a
// node as application protocols, the latest first, so that the listener can choose among its own.
func (h *handshake) secureDialler(keys *keyring) error {
	config := baseTLS()
	for _, c := range slices.Backward(keys.held) {
		config.NextProtos = append(config.NextProtos, c.expects.String())
	}
	var own *credential
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if own = keys.expecting(peerKey(state)); own == nil {
			return errOtherSecret()
		}
		return nil
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return own.cert, nil }
	h.tls = tls.Client(h.socket, config)
	h.rw = h.tls
	return h.tls.Handshake()
}

// secureListener runs the listener's side of TLS, and returns the highest role that the dialler may claim.
func (h *handshake) secureListener(id *Identity) (Role, error) {
	config := baseTLS()
	config.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		return id.keys.Load().certificateFor(hello.SupportedProtos), nil
	}
	h.tls = tls.Server(h.socket, config)
	if err := h.tls.Handshake(); err != nil {
		// The dialler sees our key first, and sends an alert if it expects another.
		if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
			return RoleReader, fmt.Errorf("%w (%w)", errOtherSecret(), err)
		}
		return RoleReader, err
	}
	h.rw = h.tls
	role, known := id.keys.Load().roleOf(peerKey(h.tls.ConnectionState()))
	if !known {
		return role, refuse(h.rw, errUnknownToken())
	}
	return role, nil
}

// certificateFor returns the certificate of the first expected key that the keyring can prove,
// or else its own, which the dialler will refuse.
func (k *keyring) certificateFor(expected []string) *tls.Certificate {
	for _, text := range expected {
		var key Key
		if key.UnmarshalText([]byte(text)) != nil {
			continue
		}
		if c := k.secret(key); c != nil {
			return c.cert
		}
		if k.hostCert != nil && key == k.host {
			return k.hostCert
		}
	}
	return k.held[0].cert
}

// Key returns the key that the peer proved in the handshake. It is zero without an Identity.
func (c *Conn) Key() Key { return c.key }

// Authorized reports whether the Identity would still let the peer in. On a thin client it is
// always true: the node can ask nothing of the client, so there is no right to withdraw.
func (c *Conn) Authorized() bool {
	if c.opts.Identity == nil || c.self.Role.thin() {
		return true
	}
	keys := c.opts.Identity.keys.Load()
	if _, known := keys.roleOf(c.key); known {
		return true
	}
	proven := c.proven.Load()
	return proven != nil && slices.ContainsFunc(*proven, func(key Key) bool { return keys.secret(key) != nil })
}

// Prove shows the peer that this end holds the secrets that were offered to its Identity, so that
// the connection outlives the peer's switch to one of them. A proof that is lost costs a new dial.
func (c *Conn) Prove() {
	if id := c.opts.Identity; id != nil && c.trusted && !id.IsToken() {
		for _, held := range id.keys.Load().held {
			signature := ed25519.Sign(held.cert.PrivateKey.(ed25519.PrivateKey), c.challenge(c.dialled))
			_ = c.Send(kindProof, slices.Concat(held.key[:], signature))
		}
	}
}

// challenge is what one end signs in a proof. It is good for that end of this connection alone.
func (c *Conn) challenge(byDialler bool) []byte {
	return fmt.Appendf(slices.Clone(c.binding), "PogoKV proof, by the dialler: %t", byDialler)
}

// takeProof runs on the reader. The Identity may not have been offered the secret yet.
func (c *Conn) takeProof(body []byte) error {
	size := len(Key{})
	if c.binding == nil || !c.trusted || len(body) < size || !ed25519.Verify(body[:size], c.challenge(!c.dialled), body[size:]) {
		return violation("a false proof of a secret")
	}
	proven := []Key{Key(body)}
	if earlier := c.proven.Load(); earlier != nil {
		proven = append(proven, (*earlier)[:min(len(*earlier), 2*maxCredentials)]...)
	}
	c.proven.Store(&proven)
	return nil
}
