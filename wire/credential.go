package wire

import (
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	secretPrefix = "pogo-secret-"
	writerPrefix = "pogo-rw-"
	readerPrefix = "pogo-ro-"
	namedPrefix  = "pogo-token-"

	// Keys are derived without stretching, so a secret must be too long to guess.
	minSecret = 32
	maxSecret = 1024
)

// A credential is a secret or a token, read from its text.
//
// A secret yields three keys by HKDF: the nodes', and those of its two plain tokens. A token
// holds its own private key and the public key that it expects of a node, so it can recognise
// a node but cannot pose as one. A plain token expects the nodes' key. A named token expects
// the cluster's host key, which does not change with the secret.
type credential struct {
	cert    *tls.Certificate
	key     Key
	expects Key

	// For a secret.
	writer, reader Key
	replaces       Key // The secret in whose place this one was offered.
}

func (c *credential) isSecret() bool { return c.key == c.expects }

// NewSecret returns a random secret: one printable word.
func NewSecret() string {
	var b [32]byte
	rand.Read(b[:])
	return secretPrefix + base64.RawURLEncoding.EncodeToString(b[:])
}

// NewToken derives a plain token from secret. The same arguments always give the same token.
func NewToken(secret string, readOnly bool) (string, error) {
	seeds, err := deriveSeeds(secret)
	if err != nil {
		return "", err
	}
	if readOnly {
		return tokenText(readerPrefix, seeds[RoleReader], seeds[RoleMember].Key()), nil
	}
	return tokenText(writerPrefix, seeds[RoleWriter], seeds[RoleMember].Key()), nil
}

// NamedToken returns the text of a token with a key of its own, for the cluster with this host key.
func NamedToken(seed Seed, host Key) string { return tokenText(namedPrefix, seed, host) }

// IsNamedToken reports whether text has the form of a named token.
func IsNamedToken(text string) bool { return strings.HasPrefix(strings.TrimSpace(text), namedPrefix) }

func tokenText(prefix string, seed Seed, expects Key) string {
	return prefix + keyEncoding.EncodeToString(slices.Concat(seed[:], expects[:]))
}

func cutTokenPrefix(text string) (prefix, rest string) {
	for _, prefix := range []string{writerPrefix, readerPrefix, namedPrefix} {
		if rest, ok := strings.CutPrefix(text, prefix); ok {
			return prefix, rest
		}
	}
	return "", text
}

func parseToken(token string) (prefix string, seed Seed, expects Key, err error) {
	prefix, text := cutTokenPrefix(strings.TrimSpace(token))
	b, err := keyEncoding.DecodeString(text)
	switch {
	case strings.HasPrefix(text, secretPrefix):
		err = errors.New("this is a secret, not a token: derive a token from it, or give it as the secret")
	case prefix == "":
		err = fmt.Errorf("not a token: a token starts with %s, %s or %s", namedPrefix, writerPrefix, readerPrefix)
	case err != nil || len(b) != len(seed)+len(expects):
		err = errors.New("the token is cut short or altered: copy it again")
	default:
		seed, expects = Seed(b), Key(b[len(seed):])
	}
	return prefix, seed, expects, err
}

func readToken(token string) (*credential, error) {
	_, seed, expects, err := parseToken(token)
	if err != nil {
		return nil, err
	}
	cert, err := seed.certificate()
	return &credential{cert: cert, key: seed.Key(), expects: expects}, err
}

func readSecret(secret string) (*credential, error) {
	seeds, err := deriveSeeds(secret)
	if err != nil {
		return nil, err
	}
	key := seeds[RoleMember].Key()
	cert, err := seeds[RoleMember].certificate()
	return &credential{cert: cert, key: key, expects: key, writer: seeds[RoleWriter].Key(), reader: seeds[RoleReader].Key()}, err
}

func deriveSeeds(secret string) (map[Role]Seed, error) {
	secret = strings.TrimSpace(secret)
	if prefix, _ := cutTokenPrefix(secret); prefix != "" {
		return nil, denied("this is a token, not the cluster's secret: a token only serves a client or a visitor")
	}
	switch {
	case len(strings.TrimPrefix(secret, secretPrefix)) < minSecret:
		return nil, fmt.Errorf("the secret is too short: it needs at least %d random characters", minSecret)
	case len(secret) > maxSecret:
		return nil, fmt.Errorf("the secret is too long: it may have at most %d characters", maxSecret)
	case strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, errors.New("the secret must be one word of printable ASCII characters")
	}
	seeds := map[Role]Seed{}
	for role, label := range map[Role]string{RoleMember: "node", RoleWriter: "writer", RoleReader: "reader"} {
		seed, err := hkdf.Key(sha256.New, []byte(secret), []byte("PogoKV identity 1"), label, len(Seed{}))
		if err != nil {
			return nil, fmt.Errorf("derive the %s key: %w", label, err)
		}
		seeds[role] = Seed(seed)
	}
	return seeds, nil
}
