package wire

import (
	"errors"
	"testing"
)

func TestOnlyAConnectionThatProvedTheNewSecretOutlivesTheSwitch(t *testing.T) {
	old, next := NewSecret(), NewSecret()
	listener, knowing := must(NodeIdentity(old)), must(NodeIdentity(old))
	s := listen(t, Options{Identity: listener})
	kept, dropped := s.dial(t, Options{Identity: knowing}), s.dial(t, Options{Identity: must(NodeIdentity(old))})
	key := must(knowing.Offer(next, knowing.Key()))
	kept.Prove()
	dropped.Prove()
	wantEcho(t, kept, []byte("the proof has arrived"))
	if listener.Switch(key) {
		t.Fatal("the listener switched to a secret that it lacks")
	}
	must(listener.Offer(next, listener.Key()))
	listener.Switch(key)
	receive(t, dropped.Context().Done())
	wantEcho(t, kept, []byte("still here"))
	wantEcho(t, s.dial(t, Options{Identity: knowing}), []byte("a new connection"))
	if _, err := Dial(t.Context(), s.addr, Options{Identity: must(NodeIdentity(old))}); !errors.Is(err, ErrDenied) {
		t.Errorf("the old secret gave %v", err)
	}
}

func TestAProofWithoutTheSecretClosesTheConnection(t *testing.T) {
	o := Options{Identity: must(NodeIdentity(NewSecret()))}
	s := listen(t, o)
	c, key := s.dial(t, o), NewSeed().Key()
	if err := c.Send(kindProof, append(key[:], make([]byte, 64)...)); err != nil {
		t.Fatal(err)
	}
	s.wantLog(t, "false proof")
}

func TestANamedTokenTrustsOnlyItsHostKey(t *testing.T) {
	node, host, seed := must(NodeIdentity(NewSecret())), NewSeed(), NewSeed()
	if err := node.SetTokens(host, []Key{seed.Key()}, nil); err != nil {
		t.Fatal(err)
	}
	s := listen(t, Options{Identity: node})
	for token, good := range map[string]bool{
		NamedToken(seed, host.Key()): true, NamedToken(seed, NewSeed().Key()): false, NamedToken(NewSeed(), host.Key()): false,
	} {
		c, dialErr := Dial(t.Context(), s.addr, Options{Identity: must(TokenIdentity(token)), Hello: says(Hello{Role: RoleVisitor})})
		if _, err := node.Authorize(token); good != (err == nil) || good != (dialErr == nil) {
			t.Errorf("good: %t; Authorize gave %v, and Dial %v", good, err, dialErr)
		}
		if dialErr == nil {
			c.Close()
			c.Wait()
		}
	}
	// Every member's directory has the host key, so it must open nothing.
	if _, err := Dial(t.Context(), s.addr, Options{Identity: must(TokenIdentity(NamedToken(host, node.Key())))}); !errors.Is(err, ErrDenied) {
		t.Errorf("the host key gave %v", err)
	}
}
