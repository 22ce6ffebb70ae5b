// Package sessions keeps the web logins of github.com/alexedwards/scs in a [kv.DB].
//
//	manager := scs.New()
//	manager.Store = sessions.New(db, "session/")
//
// A session expires by itself, so nothing has to clean up. Once a logout has returned,
// no node answers for that session.
package sessions

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/alexedwards/scs/v2"

	"github.com/pogokv/pogokv/kv"
)

// timeout bounds the calls that are given no context.
const timeout = 10 * time.Second

// A Store is safe for concurrent use.
//
// Whoever has a session's token can use the session, and keys appear in logs and on the
// live page. So a key has only the token's SHA-256. The value is the token, escaped as in
// a URL, then a newline, and then the session's data.
type Store struct {
	db     *kv.DB
	prefix string
}

var (
	_ scs.CtxStore         = (*Store)(nil)
	_ scs.IterableCtxStore = (*Store)(nil)
)

// New returns a store whose keys begin with prefix. No other key should.
func New(db *kv.DB, prefix string) *Store { return &Store{db, prefix} }

func (s *Store) key(token string) string {
	return fmt.Sprintf("%s%x", s.prefix, sha256.Sum256([]byte(token)))
}

func (s *Store) decode(cell kv.Cell) (token string, data []byte, err error) {
	escaped, data, _ := bytes.Cut(cell.Value, []byte("\n"))
	if token, err = url.QueryUnescape(string(escaped)); err != nil || s.key(token) != cell.Key {
		return "", nil, fmt.Errorf("%w: key %q has the sessions' prefix, and holds no session", kv.ErrInvalid, cell.Key)
	}
	return token, data, nil
}

// FindCtx implements [scs.CtxStore].
func (s *Store) FindCtx(ctx context.Context, token string) (data []byte, found bool, err error) {
	cell, err := s.db.Get(ctx, s.key(token))
	if errors.Is(err, kv.ErrNotFound) {
		return nil, false, nil
	}
	if err == nil {
		_, data, err = s.decode(cell)
	}
	return data, err == nil, err
}

// CommitCtx implements [scs.CtxStore].
func (s *Store) CommitCtx(ctx context.Context, token string, data []byte, expiry time.Time) error {
	_, err := s.db.Put(ctx, s.key(token), append([]byte(url.QueryEscape(token)+"\n"), data...), kv.ExpiresAt(expiry))
	return err
}

// DeleteCtx implements [scs.CtxStore].
func (s *Store) DeleteCtx(ctx context.Context, token string) error {
	return s.db.Delete(ctx, s.key(token))
}

// AllCtx implements [scs.IterableCtxStore].
func (s *Store) AllCtx(ctx context.Context) (map[string][]byte, error) {
	all := map[string][]byte{}
	for cell, err := range s.db.Scan(ctx, kv.Prefix(s.prefix)) {
		if err != nil {
			return nil, err
		}
		token, data, err := s.decode(cell)
		if err != nil {
			return nil, err
		}
		all[token] = data
	}
	return all, nil
}

// Find implements [scs.Store].
func (s *Store) Find(token string) (data []byte, found bool, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return s.FindCtx(ctx, token)
}

// Commit implements [scs.Store].
func (s *Store) Commit(token string, data []byte, expiry time.Time) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return s.CommitCtx(ctx, token, data, expiry)
}

// Delete implements [scs.Store].
func (s *Store) Delete(token string) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return s.DeleteCtx(ctx, token)
}
