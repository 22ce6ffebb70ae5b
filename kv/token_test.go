package kv_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/story"
)

func opened(c *story.Cluster) func(*kv.DB, error) *kv.DB {
	return func(db *kv.DB, err error) *kv.DB {
		c.T.Helper()
		c.Must(err)
		return db
	}
}

func tokenNames(c *story.Cluster, db *kv.DB) string {
	tokens, err := db.Tokens(c.Context())
	c.Must(err)
	var names []string
	for _, token := range tokens {
		names = append(names, token.Name)
	}
	return strings.Join(names, " ")
}

func TestARevokedTokenLosesItsWatchesAndCopies(t *testing.T) {
	secret := kv.NewSecret()
	story.Run(t, securedStory(secret, 3), func(c *story.Cluster) {
		t := c.T
		named := createToken(c, "app", kv.ReadOnly, ownPrefixes...)
		for name, as := range map[string]credential{"app": named, "read-only": {token: tokenOf(t, secret, kv.ReadOnly)}} {
			c.Put(c.DB(0), ownKey, "1")
			visitor := opened(c)(visitAs(c, as))
			c.Eventually(func() error {
				c.WantValue(visitor, ownKey, "1")
				return unless(visitor.Stats().LocalReads > 0, visitor.Stats())
			})
			dbs := []*kv.DB{visitor, opened(c)(dialAs(c, as, false)), opened(c)(c.DB(1).WithToken(as.token))}
			ended := make(chan error, len(dbs))
			for _, db := range dbs {
				go func() {
					_, err := gather(db.Watch(t.Context(), kv.Range{}))
					ended <- err
				}()
			}
			c.Advance(time.Second)
			if len(ended) > 0 {
				t.Fatal(<-ended)
			}
			c.Must(c.DB(2).RevokeToken(c.Context(), name))
			c.WantGetError(dbs[1], ownKey, kv.ErrDenied)
			c.WantGetError(dbs[2], ownKey, kv.ErrDenied)
			c.Advance(2 * time.Second)
			c.WantGetError(visitor, ownKey, kv.ErrDenied)
			if len(ended) < len(dbs) {
				t.Fatalf("%s: only %d watches have ended", name, len(ended))
			}
			for range dbs {
				wantErr(t, <-ended, kv.ErrDenied)
			}
		}
		if got := tokenNames(c, c.DB(0)); got != "read-write" {
			t.Errorf("the tokens are %s", got)
		}
	})
}

func TestAVisitorWithATokenIsNotSentTheRangesOfOthersFeeds(t *testing.T) {
	secret := kv.NewSecret()
	story.Run(t, securedStory(secret, 1), func(c *story.Cluster) {
		as := createToken(c, "app", kv.ReadOnly, ownPrefixes...)
		early := opened(c)(visitAs(c, as))
		c.Must(c.DB(0).CreateFeed(c.Context(), "hidden", kv.Prefix(hiddenKey)))
		c.Advance(2 * time.Second)
		late, trusted := opened(c)(visitAs(c, as)), opened(c)(visitAs(c, credential{secret: secret}))
		if got := [...]int{kv.FeedsHeardOf(early), kv.FeedsHeardOf(late), kv.FeedsHeardOf(trusted)}; got != [...]int{0, 0, 1} {
			c.T.Errorf("two visitors with a token and one with the secret have heard of %v feeds", got)
		}
	})
}

func TestAWatchOfSeveralPrefixesReportsOnlyTheirChanges(t *testing.T) {
	story.Run(t, securedStory(kv.NewSecret(), 3), func(c *story.Cluster) {
		t := c.T
		as := createToken(c, "app", kv.ReadOnly, ownPrefixes...)
		for _, db := range []*kv.DB{opened(c)(visitAs(c, as)), opened(c)(dialAs(c, as, false))} {
			next, stop := iter.Pull2(db.Watch(c.Context(), kv.Range{}))
			want := func(kind kv.EventKind, key string) {
				t.Helper()
				if e, err, _ := next(); err != nil || e.Kind != kind || e.Cell.Key != key {
					t.Fatalf("got %v, %v; want %s %s", e, err, kind, key)
				}
			}
			want(kv.EventSynced, "")
			for _, key := range []string{otherOwnKey, ownKey} {
				c.Put(c.DB(0), hiddenKey, "1")
				c.Put(c.DB(0), key, "1")
				want(kv.EventPut, key)
				c.Must(c.DB(0).Delete(c.Context(), key))
				want(kv.EventDelete, key)
			}
			stop()
		}
	})
}

func TestTokensAreCheckedAndTheirUseIsLogged(t *testing.T) {
	secret := kv.NewSecret()
	story.Run(t, securedStory(secret, 1), func(c *story.Cluster) {
		t := c.T
		ctx, db := c.Context(), c.DB(0)
		all, some := createToken(c, "nightly", kv.ReadOnly), createToken(c, "some", kv.ReadWrite, "a/")
		for name, prefixes := range map[string][]string{
			"nightly": nil, "": nil, "a b": nil, "read-only": nil, "secret": nil, "empty": {""}, "binary": {"\xff"}, "long": {strings.Repeat("x", 3000)},
		} {
			_, err := db.CreateToken(ctx, name, kv.ReadWrite, prefixes...)
			wantErr(t, err, kv.ErrInvalid)
		}
		_, err := db.CreateToken(ctx, "metrics", kv.MetricsOnly, "a/")
		wantErr(t, err, kv.ErrInvalid)
		wantErr(t, db.RevokeToken(ctx, "nobody"), kv.ErrInvalid)

		// A server that knows only Authorize would give the token every key.
		_, err = db.Authorize(some.token)
		wantErr(t, err, kv.ErrDenied)
		_, err = opened(c)(db.WithToken(some.token)).WithToken(all.token)
		wantErr(t, err, kv.ErrDenied)
		_, err = opened(c)(visitAs(c, some)).WithToken(all.token)
		wantErr(t, err, kv.ErrDenied)
		_, err = kv.Open(ctx, kv.Config{Dir: t.TempDir(), Token: all.token})
		wantErr(t, err, kv.ErrInvalid)

		_, err = opened(c)(visitAs(c, all)).Backup(c.Context(), io.Discard)
		c.Must(errors.Join(err, opened(c)(dialAs(c, credential{secret: secret}, false)).SetFloor(c.Context(), 1)))
		owner := credential{secret: secret}
		for i, db := range []*kv.DB{opened(c)(dialAs(c, some, false)), opened(c)(visitAs(c, some)), opened(c)(dialAs(c, owner, false)), opened(c)(visitAs(c, owner))} {
			_, err := db.DeleteRange(c.Context(), kv.Prefix(fmt.Sprint("a/", i)))
			c.Must(err)
			if line := fmt.Sprintf(`action="delete ranges" token=%s ranges="[{\"a/%d`, []string{"some", "secret"}[i/2], i); !strings.Contains(c.Logs(), line) {
				t.Errorf("the log lacks %s", line)
			}
		}
		c.Must(opened(c)(visitAs(c, owner)).RevokeToken(c.Context(), "some"))
		for _, line := range []string{"action=backup token=nightly", "action=revoke-token token=secret", `action="set the floor" token=secret floor=1`, `action="create a token" token=none name=some`} {
			if !strings.Contains(c.Logs(), line) {
				t.Errorf("the log lacks %s", line)
			}
		}
	})
}

func TestTokensOutliveARecoveryAndAChangeOfSecretWithAllMembersStopped(t *testing.T) {
	secret := kv.NewSecret()
	story.Run(t, story.Options{Nodes: 1, Config: func(_ int, c *kv.Config) { c.Secret = secret }}, func(c *story.Cluster) {
		t := c.T
		kept, revoked := createToken(c, "kept", kv.ReadWrite), createToken(c, "revoked", kv.ReadWrite)
		c.Must(c.DB(0).RevokeToken(c.Context(), "revoked"))
		var file bytes.Buffer
		_, err := c.DB(0).Backup(c.Context(), &file)
		c.Must(errors.Join(err, c.Stop(0)))
		_, err = kv.Recover(context.Background(), []string{c.Dir(0)})
		c.Must(err)
		secret = kv.NewSecret()
		c.Revive(0)
		c.Put(opened(c)(dialAs(c, kept, false)), "k", "v")
		_, err = dialAs(c, revoked, false)
		wantErr(t, err, kv.ErrDenied)

		dir := t.TempDir()
		_, err = kv.Restore(c.Context(), dir, &file)
		c.Must(err)
		restored, err := kv.Open(c.Context(), kv.Config{Dir: dir, Secret: secret})
		if got := tokenNames(c, opened(c)(closedAtEnd(c, restored, err))); got != fmt.Sprint(kv.ReadWrite, " ", kv.ReadOnly) {
			t.Errorf("a restored cluster has the tokens %s", got)
		}
	})
}
