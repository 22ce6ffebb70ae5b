package cluster

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/rights"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/wire"
)

var errOldSecret = fmt.Errorf("%w: the cluster's secret was changed, and this node has a former one; start it with the new secret", fault.ErrDenied)

// A warden keeps this node's identity in step with the roster, and has a pass for each token that is good.
type warden struct {
	identity *wire.Identity // Nil without a secret or token. Then there are no passes.
	passes   atomic.Pointer[map[wire.Key]*rights.Pass]
	followed atomic.Uint64 // The version of the latest roster that has taken effect.

	mu     sync.Mutex
	access registry.Access
	offers map[wire.Key]heldOffer
}

// A heldOffer is the latest offer of a secret that has yet to take effect.
type heldOffer struct {
	round uint64
	taken time.Time
}

func newWarden(identity *wire.Identity) *warden {
	w := &warden{identity: identity, offers: map[wire.Key]heldOffer{}}
	w.passes.Store(new(map[wire.Key]*rights.Pass))
	return w
}

// follow puts a roster into effect, unless a later one is. After an error the node must stop.
func (w *warden) follow(r *registry.Roster) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.identity == nil || r.Version <= w.followed.Load() {
		return nil
	}
	w.access = r.Access
	if latest := r.Access.Latest(w.identity.Key()); latest != w.identity.Key() && !w.identity.Switch(latest) {
		return errOldSecret
	}
	for key, offer := range w.offers {
		if offer.round < r.Access.Round {
			w.identity.Withdraw(key)
			delete(w.offers, key)
		}
	}
	var named []wire.Key
	for _, t := range r.Access.Tokens {
		named = append(named, t.Key)
	}
	// The passes come first, so that a peer that is let in finds its own.
	w.renewPassesLocked()
	err := w.identity.SetTokens(r.Access.Host, named, r.Access.Revoked)
	w.followed.Store(r.Version)
	return err
}

// offer has the node accept a secret beside the one that it may replace, until the offer's round ends.
func (w *warden) offer(offer secretOffer) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if offer.Round < w.access.Round {
		return nil // The registry will refuse the change, unless it is made already.
	}
	key, err := w.identity.Offer(offer.Secret, offer.Old)
	if err != nil {
		return fmt.Errorf("%w: %s", fault.ErrInvalid, err.Error())
	}
	w.offers[key] = heldOffer{max(offer.Round, w.offers[key].round), time.Now()}
	w.renewPassesLocked()
	return nil
}

// lapsedRound returns the round of an offer that has waited for offerLife, if there is one.
func (w *warden) lapsedRound() (round uint64, found bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, offer := range w.offers {
		if time.Since(offer.taken) >= offerLife {
			round, found = max(round, offer.round), true
		}
	}
	return round, found
}

func (w *warden) renewPassesLocked() {
	before, now := *w.passes.Load(), map[wire.Key]*rights.Pass{}
	for _, t := range slices.Concat(w.plainLocked(), w.access.Tokens) {
		if now[t.Key] = before[t.Key]; now[t.Key] == nil {
			now[t.Key] = rights.NewPass(t.Rights)
		}
	}
	w.passes.Store(&now)
	for key, pass := range before {
		if now[key] == nil {
			pass.Revoke()
		}
	}
}

// plainLocked returns the plain tokens of every secret held, less those that are revoked.
func (w *warden) plainLocked() (tokens []registry.Token) {
	writers, readers := w.identity.PlainTokens()
	for i := range writers {
		tokens = append(tokens, plainTokens(writers[i], readers[i])...)
	}
	return slices.DeleteFunc(tokens, func(t registry.Token) bool { return slices.Contains(w.access.Revoked, t.Key) })
}

func plainTokens(writer, reader wire.Key) []registry.Token {
	return []registry.Token{
		{Key: writer, Rights: rights.Rights{Name: rights.PlainWriter, Level: rights.Write}},
		{Key: reader, Rights: rights.Rights{Name: rights.PlainReader, Level: rights.Read}},
	}
}

// pass takes no lock. The pass of a token that is not good has ended.
func (w *warden) pass(token wire.Key) *rights.Pass {
	if p := (*w.passes.Load())[token]; p != nil {
		return p
	}
	return rights.Revoked()
}

// rosterFor returns as much of r as the peer may know. One with a token learns only of that
// token, and of no feed, since a feed's range is made of keys. A member reads its feeds for it.
func (w *warden) rosterFor(conn *wire.Conn, r *registry.Roster) *registry.Roster {
	if r == nil || conn.Trusted() {
		return r
	}
	shown := *r
	shown.Access, shown.Catalog = registry.Access{}, change.Catalog{}
	if p := w.pass(conn.Key()); p.Err() == nil {
		shown.Access.Tokens = []registry.Token{{Rights: p.Rights, Key: conn.Key()}}
	}
	return &shown
}
