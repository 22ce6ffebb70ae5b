package wire

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/big"
	"slices"
	"strings"
	"time"
)

const (
	secretPrefix = "pogo-secret-"
	writerPrefix = "pogo-rw-"
	readerPrefix = "pogo-ro-"

	// Keys are derived without stretching, so a secret must be too long to guess.
	minSecret = 32
	maxSecret = 1024
)

// An Identity is a credential: the cluster's secret, or a token made from it.
//
// The secret yields three Ed25519 keys by HKDF: the nodes', the writers' and the
// readers'. A token holds its own role's private key and the nodes' public key,
// so it can recognise a node but neither pose as one nor become the other token.
// Certificates only carry these keys through TLS; nothing else in them counts.
type Identity struct {
	cert  tls.Certificate
	nodes ed25519.PublicKey
	// grants are the tokens that the secret vouches for. A token has none.
	grants []grant
}

type grant struct {
	role   Role
	key    ed25519.PublicKey
	digest [sha256.Size]byte // Of the token's text.
}

// NewSecret returns a random secret: one printable word.
func NewSecret() string {
	var b [32]byte
	rand.Read(b[:])
	return secretPrefix + base64.RawURLEncoding.EncodeToString(b[:])
}

// NodeIdentity returns the identity of whoever holds secret, which is any word
// of 32 or more printable ASCII characters. White space around it is ignored.
func NodeIdentity(secret string) (*Identity, error) {
	keys, err := deriveKeys(secret)
	if err != nil {
		return nil, err
	}
	id, err := newIdentity(keys[RoleMember], publicKey(keys[RoleMember]))
	if err != nil {
		return nil, err
	}
	for _, role := range []Role{RoleWriter, RoleReader} {
		id.grants = append(id.grants, grant{role, publicKey(keys[role]), sha256.Sum256([]byte(keys.token(role)))})
	}
	return id, nil
}

// NewToken derives a thin client's token from secret. The same arguments always
// give the same token, and only changing the secret revokes it.
func NewToken(secret string, readOnly bool) (string, error) {
	keys, err := deriveKeys(secret)
	if err != nil {
		return "", err
	}
	if readOnly {
		return keys.token(RoleReader), nil
	}
	return keys.token(RoleWriter), nil
}

// TokenIdentity returns the identity of whoever holds token. White space around
// it is ignored.
func TokenIdentity(token string) (*Identity, error) {
	token = strings.TrimSpace(token)
	if strings.HasPrefix(token, secretPrefix) {
		return nil, errors.New("this is a secret, not a token: derive a token from it, or give it as the secret")
	}
	text, ok := cutTokenPrefix(token)
	if !ok {
		return nil, fmt.Errorf("not a token: a token starts with %s or %s", writerPrefix, readerPrefix)
	}
	b, err := base64.RawURLEncoding.Strict().DecodeString(text)
	if err != nil || len(b) != ed25519.SeedSize+ed25519.PublicKeySize {
		return nil, errors.New("the token is cut short or altered: copy it again")
	}
	return newIdentity(ed25519.NewKeyFromSeed(b[:ed25519.SeedSize]), b[ed25519.SeedSize:])
}

// Authorize returns RoleWriter or RoleReader for a token made from this
// identity's secret, and ErrDenied for anything else. It compares in constant
// time.
func (id *Identity) Authorize(token string) (Role, error) {
	digest := sha256.Sum256([]byte(strings.TrimSpace(token)))
	if id != nil {
		for _, g := range id.grants {
			if subtle.ConstantTimeCompare(digest[:], g.digest[:]) == 1 {
				return g.role, nil
			}
		}
	}
	return RoleReader, denied("not a token of this cluster")
}

// HasSecret reports whether secret is the one from which this identity comes. It
// compares in constant time.
func (id *Identity) HasSecret(secret string) bool {
	keys, err := deriveKeys(secret)
	return id != nil && err == nil && id.nodes.Equal(publicKey(keys[RoleMember]))
}

// Format keeps the keys out of anything that prints an Identity.
func (Identity) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "wire.Identity") }

type keyring map[Role]ed25519.PrivateKey

func deriveKeys(secret string) (keyring, error) {
	secret = strings.TrimSpace(secret)
	if _, ok := cutTokenPrefix(secret); ok {
		return nil, denied("this is a token, not the cluster's secret: a token only serves a client")
	}
	switch {
	case len(strings.TrimPrefix(secret, secretPrefix)) < minSecret:
		return nil, fmt.Errorf("the secret is too short: it needs at least %d random characters", minSecret)
	case len(secret) > maxSecret:
		return nil, fmt.Errorf("the secret is too long: it may have at most %d characters", maxSecret)
	case strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, errors.New("the secret must be one word of printable ASCII characters")
	}
	keys := keyring{}
	for role, label := range map[Role]string{RoleMember: "node", RoleWriter: "writer", RoleReader: "reader"} {
		seed, err := hkdf.Key(sha256.New, []byte(secret), []byte("PogoKV identity 1"), label, ed25519.SeedSize)
		if err != nil {
			return nil, fmt.Errorf("derive the %s key: %w", label, err)
		}
		keys[role] = ed25519.NewKeyFromSeed(seed)
	}
	return keys, nil
}

func (k keyring) token(role Role) string {
	prefix := writerPrefix
	if role == RoleReader {
		prefix = readerPrefix
	}
	return prefix + base64.RawURLEncoding.EncodeToString(slices.Concat(k[role].Seed(), publicKey(k[RoleMember])))
}

func cutTokenPrefix(s string) (string, bool) {
	if rest, ok := strings.CutPrefix(s, writerPrefix); ok {
		return rest, true
	}
	return strings.CutPrefix(s, readerPrefix)
}

func publicKey(key ed25519.PrivateKey) ed25519.PublicKey { return key.Public().(ed25519.PublicKey) }

func newIdentity(key ed25519.PrivateKey, nodes ed25519.PublicKey) (*Identity, error) {
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: time.Unix(0, 0), NotAfter: time.Unix(1<<33, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("wrap the key in a certificate: %w", err)
	}
	return &Identity{cert: tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, nodes: nodes}, nil
}

// tlsConfig serves both ends. TLS proves that the peer holds the private key of
// its certificate, and the caller must ask verify whose key that is, which takes
// the place of checking a chain and a host name.
func (id *Identity) tlsConfig() *tls.Config {
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{id.cert},
		ClientAuth:                  tls.RequireAnyClientCert,
		InsecureSkipVerify:          true,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}
}

// verify returns the highest role that the peer's key proves.
func (id *Identity) verify(state tls.ConnectionState) (Role, error) {
	if len(state.PeerCertificates) > 0 {
		key := state.PeerCertificates[0].PublicKey
		if id.nodes.Equal(key) {
			return RoleMember, nil
		}
		for _, g := range id.grants {
			if g.key.Equal(key) {
				return g.role, nil
			}
		}
	}
	return RoleReader, errOtherSecret()
}

func errOtherSecret() error {
	return denied("the two ends do not share a secret: check the secret or token")
}
