package wire

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
)

func tokenOf(secret string, readOnly bool) *Identity {
	return must(TokenIdentity(must(NewToken(secret, readOnly))))
}

func TestCredentialCapsTheRole(t *testing.T) {
	secret := NewSecret()
	node := must(NodeIdentity(" " + secret + "\n"))
	s := listen(t, Options{Identity: must(NodeIdentity(secret))})
	for _, tc := range []struct {
		id          *Identity
		claim, want Role
	}{
		{node, RoleMember, RoleMember},
		{node, RoleWriter, RoleWriter},
		{tokenOf(secret, false), RoleWriter, RoleWriter},
		{tokenOf(secret, false), RoleReader, RoleReader},
		{tokenOf(secret, true), RoleWriter, RoleReader},
		{tokenOf(secret, true), RoleVisitor, RoleVisitor},
	} {
		wantEcho(t, s.dial(t, Options{Identity: tc.id, Hello: says(Hello{Role: tc.claim})}), []byte("hi"))
		if c := receive(t, s.conns); c.Peer().Role != tc.want || c.Trusted() != (tc.id == node) {
			t.Errorf("claimed %d, want %d: got %d, trusted %v", tc.claim, tc.want, c.Peer().Role, c.Trusted())
		}
	}
	plain := listen(t, Options{})
	plain.dial(t, Options{Hello: says(Hello{Role: RoleWriter})})
	if !receive(t, plain.conns).Trusted() {
		t.Error("a listener without a secret does not trust its client")
	}
}

func TestWrongCredentialsAreDeniedOnBothEnds(t *testing.T) {
	secret := NewSecret()
	node := must(NodeIdentity(secret))
	altered := must(TokenIdentity(NamedToken(NewSeed(), node.Key())))
	for name, tc := range map[string]struct {
		listener, dialler *Identity
		role              Role
	}{
		"wrong secret":      {node, must(NodeIdentity(NewSecret())), RoleMember},
		"no secret":         {node, nil, RoleWriter},
		"unexpected secret": {nil, node, RoleMember},
		"foreign token":     {node, tokenOf(NewSecret(), false), RoleWriter},
		"altered token":     {node, altered, RoleReader},
		"token as member":   {node, tokenOf(secret, false), RoleMember},
	} {
		t.Run(name, func(t *testing.T) {
			s := listen(t, Options{Identity: tc.listener, Admit: func(Hello) error {
				t.Error("Admit saw the peer")
				return nil
			}})
			_, err := Dial(t.Context(), s.addr, Options{Identity: tc.dialler, Hello: says(Hello{Role: tc.role})})
			if !errors.Is(err, ErrDenied) {
				t.Fatalf("got %v, want ErrDenied", err)
			}
			s.wantLog(t, "secret")
		})
	}
}

func TestTokenCannotListenAsANode(t *testing.T) {
	secret := NewSecret()
	node, token := must(NodeIdentity(secret)), tokenOf(secret, false)
	if err := Serve(t.Context(), must(net.Listen("tcp", "127.0.0.1:0")), Options{Identity: token}, nil); !errors.Is(err, ErrDenied) {
		t.Errorf("Serve: %v", err)
	}
	// The dialler must not rely on that check.
	posing := must(NodeIdentity(secret))
	posing.keys.Load().held[0].cert = token.keys.Load().held[0].cert
	s := listen(t, Options{Identity: posing})
	for _, id := range []*Identity{node, tokenOf(secret, false)} {
		if _, err := Dial(t.Context(), s.addr, Options{Identity: id, Hello: says(Hello{Role: RoleWriter})}); !errors.Is(err, ErrDenied) {
			t.Errorf("Dial: %v", err)
		}
	}
}

func TestCaptureOfASecuredConnectionHoldsNoPayload(t *testing.T) {
	payload := []byte("the plans for the anthill")
	for _, id := range []*Identity{nil, must(NodeIdentity(NewSecret()))} {
		link := &tap{record: true}
		o := Options{Identity: id, DialContext: link.dial, Hello: says(Hello{Extra: payload})}
		c := listen(t, o).dial(t, o)
		must(must(c.OpenStream(t.Context(), kindEcho)).Write(payload))
		wantEcho(t, c, payload)
		c.Close()
		c.Wait()
		if seen := bytes.Contains(link.capture, payload); seen != (id == nil) {
			t.Errorf("secured %v, payload seen %v", id != nil, seen)
		}
	}
}

func TestAuthorizeKnowsOnlyItsOwnTokens(t *testing.T) {
	secret := NewSecret()
	node, writer := must(NodeIdentity(secret)), must(NewToken(secret, false))
	reader := must(NewToken(secret, true))
	writers, readers := node.PlainTokens()
	if must(node.Authorize(writer+"\n")) != writers[0] || must(node.Authorize(reader)) != readers[0] {
		t.Error("a token got the wrong key")
	}
	relabelled := writerPrefix + strings.TrimPrefix(reader, readerPrefix)
	for i, bad := range []string{"", secret, relabelled, writer[:len(writer)-1], must(NewToken(NewSecret(), false))} {
		if _, err := node.Authorize(bad); !errors.Is(err, ErrDenied) {
			t.Errorf("case %d: %v", i, err)
		}
	}
}

func TestBadCredentialsAreNamedButNeverShown(t *testing.T) {
	secret := NewSecret()
	token := must(NewToken(secret, true))
	for _, tc := range []struct {
		parse        func(string) (*Identity, error)
		input, cause string
	}{
		{NodeIdentity, "hunter2", "too short"},
		{NodeIdentity, secret[:30], "too short"},
		{NodeIdentity, strings.Repeat(secret, 30), "too long"},
		{NodeIdentity, secret + " more", "one word"},
		{NodeIdentity, token, "this is a token"},
		{TokenIdentity, secret, "this is a secret"},
		{TokenIdentity, token[:40], "cut short"},
		{TokenIdentity, "hunter2", "not a token"},
	} {
		_, err := tc.parse(tc.input)
		wantText(t, err, tc.cause)
		if strings.Contains(err.Error(), tc.input[len(tc.input)-7:]) {
			t.Errorf("%q shows its input", tc.cause)
		}
	}
	id := must(NodeIdentity(secret))
	if got := fmt.Sprintf("%v %+v %#v", id, id, id); got != "wire.Identity wire.Identity wire.Identity" {
		t.Error("an Identity prints its contents")
	}
}
