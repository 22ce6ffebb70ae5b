package wire

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"math/big"
	"time"
)

// A Key is an Ed25519 public key. It stands for the secret or token that holds the
// private one, and opens nothing.
type Key [ed25519.PublicKeySize]byte

// A Seed is an Ed25519 private key.
type Seed [ed25519.SeedSize]byte

// NewSeed returns a random private key.
func NewSeed() (s Seed) {
	rand.Read(s[:])
	return s
}

// Key returns the seed's public key.
func (s Seed) Key() Key { return Key(s.private().Public().(ed25519.PublicKey)) }

func (s Seed) private() ed25519.PrivateKey { return ed25519.NewKeyFromSeed(s[:]) }

// certificate carries the seed's key through TLS. Nothing else in it counts.
func (s Seed) certificate() (*tls.Certificate, error) {
	key := s.private()
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: time.Unix(0, 0), NotAfter: time.Unix(1<<33, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("wrap the key in a certificate: %w", err)
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, nil
}

// peerKey returns the key whose private half TLS has shown the peer to hold.
func peerKey(state tls.ConnectionState) (key Key) {
	if len(state.PeerCertificates) > 0 {
		public, _ := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
		copy(key[:], public)
	}
	return key
}

var keyEncoding = base64.RawURLEncoding.Strict()

// String returns the key in base64.
func (k Key) String() string { return keyEncoding.EncodeToString(k[:]) }

// MarshalText implements encoding.TextMarshaler.
func (k Key) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (k *Key) UnmarshalText(text []byte) error {
	b, err := keyEncoding.AppendDecode(nil, text)
	if err != nil || len(b) != len(k) {
		return errors.New("a key must be 32 bytes in base64")
	}
	*k = Key(b)
	return nil
}

// MarshalText implements encoding.TextMarshaler.
func (s Seed) MarshalText() ([]byte, error) { return Key(s).MarshalText() }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Seed) UnmarshalText(text []byte) error { return (*Key)(s).UnmarshalText(text) }
