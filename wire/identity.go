package wire

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
)

// maxCredentials bounds an identity's own secret and those that it has been offered.
const maxCredentials = 8

// An Identity is what one end proves, and whom it lets in. It comes from the cluster's secret
// or from a token, and is safe for concurrent use. A connection ends within a second once its
// Identity would no longer let the peer in.
type Identity struct {
	mu   sync.Mutex // Held while keys is replaced.
	keys atomic.Pointer[keyring]
}

// A keyring is the state of an Identity at one moment. It is never changed.
type keyring struct {
	held     []*credential // The identity's own, and then the secrets offered in its place.
	host     Key
	hostCert *tls.Certificate // Nil until the cluster has a named token.
	named    map[Key]bool
	revoked  []Key // Plain tokens.
}

// NodeIdentity returns the identity of whoever holds secret, which is any word
// of 32 or more printable ASCII characters. White space around it is ignored.
func NodeIdentity(secret string) (*Identity, error) { return newIdentity(readSecret(secret)) }

// TokenIdentity returns the identity of whoever holds token. White space around
// it is ignored.
func TokenIdentity(token string) (*Identity, error) { return newIdentity(readToken(token)) }

func newIdentity(own *credential, err error) (*Identity, error) {
	if err != nil {
		return nil, err
	}
	id := new(Identity)
	id.keys.Store(&keyring{held: []*credential{own}})
	return id, nil
}

// Key returns the key of the identity's own secret or token.
func (id *Identity) Key() Key { return id.keys.Load().held[0].key }

// IsToken reports whether the identity comes from a token. It is false for nil.
func (id *Identity) IsToken() bool { return id != nil && !id.keys.Load().held[0].isSecret() }

// HasSecret reports whether the identity holds secret.
func (id *Identity) HasSecret(secret string) bool {
	seeds, err := deriveSeeds(secret)
	return id != nil && err == nil && id.keys.Load().secret(seeds[RoleMember].Key()) != nil
}

// Authorize returns the key of a token that this identity would let in, or of its own
// token. For anything else it returns ErrDenied.
func (id *Identity) Authorize(token string) (Key, error) {
	if prefix, seed, expects, err := parseToken(token); err == nil && id != nil {
		keys, key := id.keys.Load(), seed.Key()
		role, known := keys.roleOf(key)
		switch own := keys.held[0]; {
		case !own.isSecret() && key == own.key && expects == own.expects,
			keys.named[key] && prefix == namedPrefix && expects == keys.host,
			known && keys.secret(expects) != nil && (prefix == writerPrefix && role == RoleWriter || prefix == readerPrefix && role == RoleReader):
			return key, nil
		}
	}
	return Key{}, errUnknownToken()
}

// PlainTokens returns the keys of the tokens that derive from the secrets held, revoked or
// not. Those of the identity's own secret come first.
func (id *Identity) PlainTokens() (writers, readers []Key) {
	for _, c := range id.keys.Load().held {
		if c.isSecret() {
			writers, readers = append(writers, c.writer), append(readers, c.reader)
		}
	}
	return writers, readers
}

// SetTokens says which named tokens to let in, and which plain ones to keep out. To the
// named ones a listener proves that it holds host.
func (id *Identity) SetTokens(host Seed, named, revoked []Key) error {
	return id.change(func(keys *keyring) (err error) {
		keys.named, keys.revoked = map[Key]bool{}, revoked
		for _, key := range named {
			keys.named[key] = true
		}
		if host != (Seed{}) && host.Key() != keys.host {
			keys.host = host.Key()
			keys.hostCert, err = host.certificate()
		}
		return err
	})
}

// Offer adds a secret that may take the place of the one with the key old, and returns its
// key. Until [Identity.Switch] both are good, and new connections use the later if both ends hold it.
func (id *Identity) Offer(secret string, old Key) (Key, error) {
	next, err := readSecret(secret)
	if err != nil {
		return Key{}, err
	}
	next.replaces = old
	return next.key, id.change(func(keys *keyring) error {
		switch {
		case keys.secret(next.key) != nil:
		case keys.secret(old) == nil:
			return errors.New("the secret that is to be replaced is not this node's")
		case len(keys.held) == maxCredentials:
			keys.held = slices.Concat(keys.held[:1], keys.held[2:], []*credential{next})
		default:
			keys.held = append(slices.Clip(keys.held), next)
		}
		return nil
	})
}

// Switch makes an offered secret the identity's own, and forgets all others but those offered
// in its place. It reports false, and changes nothing, if the secret is not held.
func (id *Identity) Switch(to Key) bool {
	return id.change(func(keys *keyring) error {
		own := keys.secret(to)
		if own == nil {
			return errOtherSecret()
		}
		later := slices.DeleteFunc(slices.Clone(keys.held), func(c *credential) bool { return c.replaces != to })
		keys.held = slices.Insert(later, 0, own)
		return nil
	}) == nil
}

// Withdraw forgets an offered secret. The identity's own secret stays.
func (id *Identity) Withdraw(offered Key) {
	_ = id.change(func(keys *keyring) error { // The edit cannot fail.
		own := keys.held[0]
		keys.held = slices.DeleteFunc(slices.Clone(keys.held), func(c *credential) bool { return c != own && c.key == offered })
		return nil
	})
}

func (id *Identity) change(edit func(*keyring) error) error {
	id.mu.Lock()
	defer id.mu.Unlock()
	next := *id.keys.Load()
	err := edit(&next)
	if err == nil {
		id.keys.Store(&next)
	}
	return err
}

// Format keeps the keys out of anything that prints an Identity.
func (*Identity) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "wire.Identity") }

// secret returns the held secret with this key, or nil.
func (k *keyring) secret(key Key) *credential {
	if c := k.expecting(key); c != nil && c.isSecret() {
		return c
	}
	return nil
}

// expecting returns the held credential that knows a node by this key, or nil.
func (k *keyring) expecting(key Key) *credential {
	for _, c := range k.held {
		if c.expects == key {
			return c
		}
	}
	return nil
}

// roleOf returns the highest role that a peer's key proves. A named token's rights
// are for the layers above to judge.
func (k *keyring) roleOf(key Key) (role Role, known bool) {
	for _, c := range k.held {
		switch {
		case key == c.expects:
			return RoleMember, true
		case c.isSecret() && key == c.writer:
			return RoleWriter, !slices.Contains(k.revoked, key)
		case c.isSecret() && key == c.reader:
			return RoleReader, !slices.Contains(k.revoked, key)
		}
	}
	return RoleWriter, k.named[key]
}

func errOtherSecret() error {
	return denied("the two ends do not share a secret: check the secret or token, and whether the cluster's secret was changed")
}

func errUnknownToken() error {
	return denied("the token was revoked, or does not go with this cluster's secret")
}
