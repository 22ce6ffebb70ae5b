package registry

import (
	"fmt"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/rights"
	"github.com/pogokv/pogokv/wire"
)

const (
	// MaxTokens bounds the named tokens. Every node holds all of them.
	MaxTokens = 1000
	// maxRotations is how many former secrets are remembered.
	maxRotations = 256
)

// Access is who may use the cluster. It holds no secret and no token, only their public keys.
type Access struct {
	// Host is the key by which named tokens know a member. It comes with the first of them.
	// Its holder can pose as a member to a client, and can do nothing to the cluster.
	Host      wire.Seed  `json:",omitzero"`
	Tokens    []Token    `json:",omitempty"` // The named ones, oldest first.
	Revoked   []wire.Key `json:",omitempty"` // Plain tokens of the present secret.
	Rotations []Rotation `json:",omitempty"` // Oldest first.
	// Round grows with each change of the secret, and each that is given up. A secret can take
	// effect only in the round in which it was offered, so a node may forget it afterwards.
	Round uint64 `json:",omitempty"`
}

// A Token is what the cluster knows of one.
type Token struct {
	rights.Rights
	Key     wire.Key
	Created time.Time `json:",omitzero"`
}

// A Rotation is a change from one secret to another.
type Rotation struct{ From, To wire.Key }

// Latest returns the secret that has taken the place of key, which is key itself if none has.
func (a *Access) Latest(key wire.Key) wire.Key {
	for _, r := range a.Rotations {
		if r.From == key {
			key = r.To
		}
	}
	return key
}

// applyAccess reports whether cmd has changed anything. It leaves alone the slices that it found.
func (r *Roster) applyAccess(cmd Command) (changed bool, err error) {
	switch a := &r.Access; cmd.Op {
	case OpCreateToken:
		return a.create(cmd.Token, cmd.Host)
	case OpRevokeToken:
		return a.revoke(cmd.Token)
	case OpEndRound:
		if cmd.Round != a.Round {
			return false, nil
		}
		a.Round++
		return true, nil
	default:
		if slices.Contains(a.Rotations, cmd.Rotation) {
			return false, nil
		}
		if slices.ContainsFunc(r.Members, func(m Member) bool { return !slices.Contains(cmd.Members, m.ID) }) {
			return false, fmt.Errorf("%w: a member has joined meanwhile, so the secret was not changed; try again", fault.ErrConflict)
		}
		if cmd.Round != a.Round {
			return false, fmt.Errorf("%w: the offer of the secret has lapsed, or another change came between; try again", fault.ErrConflict)
		}
		return true, a.rotate(cmd.Rotation)
	}
}

func (a *Access) create(t Token, host wire.Seed) (changed bool, err error) {
	switch i := slices.IndexFunc(a.Tokens, func(old Token) bool { return old.Name == t.Name || old.Key == t.Key }); {
	case i >= 0 && a.Tokens[i].Key == t.Key:
		return false, nil
	case i >= 0:
		return false, fmt.Errorf("%w: a token named %s exists; revoke it first, or choose another name", fault.ErrInvalid, t.Name)
	case len(a.Tokens) >= MaxTokens:
		return false, fmt.Errorf("%w: a cluster has at most %d named tokens", fault.ErrTooLarge, MaxTokens)
	}
	if a.Host == (wire.Seed{}) {
		a.Host = host
	}
	a.Tokens = append(slices.Clip(a.Tokens), t)
	return true, t.Check()
}

// revoke goes by the key, so that a repeat cannot hit a later token of the same name.
func (a *Access) revoke(t Token) (changed bool, err error) {
	if t.Name == rights.PlainWriter || t.Name == rights.PlainReader {
		changed = !slices.Contains(a.Revoked, t.Key)
		a.Revoked = append(slices.Clip(a.Revoked), t.Key)
		return changed, nil
	}
	before := len(a.Tokens)
	a.Tokens = slices.DeleteFunc(slices.Clone(a.Tokens), func(old Token) bool { return old.Key == t.Key })
	return len(a.Tokens) < before, nil
}

// CheckRotation refuses a change to a former secret, or from one.
func (a *Access) CheckRotation(r Rotation) error {
	switch {
	case a.Latest(r.To) != r.To || r.From == r.To:
		return fmt.Errorf("%w: the cluster has had that secret before; make a new one", fault.ErrInvalid)
	case a.Latest(r.From) != r.From:
		return fmt.Errorf("%w: the secret has been changed to another meanwhile", fault.ErrConflict)
	}
	return nil
}

func (a *Access) rotate(r Rotation) error {
	err := a.CheckRotation(r)
	a.Round++
	a.Revoked, a.Rotations = nil, append(slices.Clip(a.Rotations[max(len(a.Rotations)+1-maxRotations, 0):]), r)
	return err
}
