package lease

import (
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// Grants is one keeper's record of who holds which copy, for one term. Times are by the
// keeper's monotonic clock. It is not safe for concurrent use.
type Grants struct {
	nest        ident.Nest
	term        uint64
	length      time.Duration
	onNoHolders func(key string)

	serial  uint64
	holders map[Link]*holderRecord
	keys    map[string]*keyState
	free    []*keyState // For reuse, since most last for one write.
}

// maxFree bounds the key states kept for reuse.
const maxFree = 256

// maxMissedWrites ends the wait of a former holder whose key stays busy. Its copy
// cannot be read meanwhile, and with no refresh the holder would never give it up.
const maxMissedWrites = 8

// A holderRecord is the keeper's side of one epoch.
type holderRecord struct {
	link        Link
	epoch       Epoch
	number      uint64        // Of the latest grant or invalidation.
	ends        time.Duration // When its lease has been waited out.
	unconfirmed []invalidation
}

type invalidation struct {
	number uint64
	key    string
	sent   time.Duration
}

// A keyState describes a key that has copies, or is busy: a write of it is under way.
type keyState struct {
	busy    int        // Accepted entries that may change the key.
	copies  []heldCopy // Who may be reading a copy.
	waiting []heldCopy // Who gave up a copy for a write, and waits for the new value.
}

// A heldCopy is one holder's copy of a key.
type heldCopy struct {
	holder      *holderRecord
	granted     uint64
	missed      int  // Writes that have ended while the former holders waited.
	invalidated bool // An invalidation was sent after that grant.
	wrote       bool // It gave up its copy for a write of its own.
}

// NewGrants returns a record with no holders. cleared is called when a busy key has lost its
// last holder, so that its writes may be proposed.
func NewGrants(nest ident.Nest, term uint64, length time.Duration, onNoHolders func(key string)) *Grants {
	return &Grants{
		nest: nest, term: term, length: length, onNoHolders: onNoHolders,
		holders: map[Link]*holderRecord{}, keys: map[string]*keyState{},
	}
}

// Extend gives the holder at link a lease, in a new epoch if it has none. left
// is what remains of the keeper's own lease, which no grant outlasts.
func (g *Grants) Extend(link Link, now, left time.Duration) Extension {
	h := g.holders[link]
	if h == nil {
		g.serial++
		h = &holderRecord{link: link, epoch: Epoch{g.term, g.serial}}
		g.holders[link] = h
	}
	if len(h.unconfirmed) > 0 {
		// Otherwise a holder that renews and never confirms stops writes for ever.
		left = min(left, h.unconfirmed[0].sent+g.length-now)
	}
	if left = max(left, 0); left > 0 {
		h.ends = max(h.ends, now+WaitOut(left))
	}
	return Extension{Epoch: h.epoch, For: left}
}

// Grant records that link, which Extend has given an epoch, holds key. It
// returns the grant's number. The key must be neither busy nor locked.
func (g *Grants) Grant(link Link, key string) uint64 {
	return g.grant(g.holders[link], g.state(key))
}

func (g *Grants) grant(h *holderRecord, s *keyState) uint64 {
	h.number++
	if i := s.find(h); i >= 0 {
		s.copies[i] = heldCopy{holder: h, granted: h.number}
	} else {
		s.copies = append(s.copies, heldCopy{holder: h, granted: h.number})
	}
	return h.number
}

func (s *keyState) find(h *holderRecord) int {
	return slices.IndexFunc(s.copies, func(x heldCopy) bool { return x.holder == h })
}

func (g *Grants) state(key string) *keyState {
	s := g.keys[key]
	if s == nil {
		if last := len(g.free) - 1; last >= 0 {
			s, g.free = g.free[last], g.free[:last]
		} else {
			s = &keyState{}
		}
		g.keys[key] = s
	}
	return s
}

// Copies returns how many nodes hold key or wait for its new value, and whether key is busy.
func (g *Grants) Copies(key string) (n int, busy bool) {
	if s := g.keys[key]; s != nil {
		return len(s.copies) + len(s.waiting), s.busy > 0
	}
	return 0, false
}

// Holders returns the nodes that hold key or wait for its new value.
func (g *Grants) Holders(key string) (nodes []ident.Node) {
	if s := g.keys[key]; s != nil {
		for _, x := range slices.Concat(s.copies, s.waiting) {
			if node := x.holder.link.Node(); !slices.Contains(nodes, node) {
				nodes = append(nodes, node)
			}
		}
	}
	return nodes
}

// Keys returns the keys that match, among those that have holders or former holders, or are busy.
func (g *Grants) Keys(match func(key string) bool) (keys []string) {
	for key := range g.keys {
		if match(key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// Empty reports whether every lease is returned or over.
func (g *Grants) Empty() bool { return len(g.holders) == 0 }

// Begin makes key busy, and invalidates its holders. It returns true if there
// are none, so that the write may be proposed at once. Otherwise the write waits for the
// call of cleared.
func (g *Grants) Begin(key string, now time.Duration) (clear bool) {
	s := g.state(key)
	s.busy++
	for i := range s.copies {
		if x := &s.copies[i]; !x.invalidated {
			x.invalidated = true
			h := x.holder
			h.number++
			h.unconfirmed = append(h.unconfirmed, invalidation{h.number, key, now})
			h.link.Notify(Notice{Kind: Invalidate, Nest: g.nest, Epoch: h.epoch, Number: h.number, Key: key})
		}
	}
	return len(s.copies) == 0
}

// End undoes one Begin. It reports whether former holders now wait for Refresh.
func (g *Grants) End(key string) (needsRefresh bool) {
	s := g.keys[key]
	s.busy--
	for i := range s.waiting {
		s.waiting[i].missed++
	}
	s.waiting = slices.DeleteFunc(s.waiting, func(x heldCopy) bool {
		if x.missed < maxMissedWrites {
			return false
		}
		x.holder.link.Notify(Notice{Kind: Gone, Nest: g.nest, Epoch: x.holder.epoch, Key: key})
		return true
	})
	g.prune(key, s)
	return s.busy == 0 && len(s.waiting) > 0
}

// NeedsRefresh reports whether key is not busy and its former holders wait for Refresh.
func (g *Grants) NeedsRefresh(key string) bool {
	s := g.keys[key]
	return s != nil && s.busy == 0 && len(s.waiting) > 0
}

// Refresh grants c to the former holders of key, which is neither busy nor
// locked. If c is absent, it tells them that no copy will come.
func (g *Grants) Refresh(key string, c cell.Cell) {
	s := g.keys[key]
	sharers := 0
	for _, x := range s.waiting {
		if !x.wrote {
			sharers++
		}
	}
	for _, x := range s.waiting {
		n := Notice{Kind: Gone, Nest: g.nest, Epoch: x.holder.epoch, Key: key}
		if c.Version != 0 {
			n.Kind, n.Number, n.Cell = Refresh, g.grant(x.holder, s), c
			n.Writes = x.missed
			if !x.wrote {
				n.InvalidatedHolders = sharers
			}
		}
		x.holder.link.Notify(n)
	}
	s.waiting = s.waiting[:0]
	g.prune(key, s)
}

// Yield takes back the copy that a writer dropped before it sent its write, which
// saves the write a round trip. The writer gets the new value. Call Yield before Begin.
func (g *Grants) Yield(link Link, n Notice) { g.takeBack(link, n, true) }

func (g *Grants) takeBack(link Link, n Notice, wrote bool) {
	h, s := g.holders[link], g.keys[n.Key]
	if h == nil || s == nil || h.epoch != n.Epoch {
		return
	}
	// A later grant is on its way to the holder, and still stands.
	if i := s.find(h); i >= 0 && s.copies[i].granted == n.Number {
		s.copies[i].wrote = wrote
		g.release(n.Key, s, i, wrote)
	}
}

// Receive acts on a notice from a holder. One of another epoch is ignored.
func (g *Grants) Receive(link Link, n Notice) {
	switch n.Kind {
	case Confirm:
		if h := g.holders[link]; h != nil && h.epoch == n.Epoch {
			g.confirm(h, n.Number)
		}
	case Return:
		g.takeBack(link, n, false)
	case Drop:
		// A Drop may come down a newer connection than the epoch's own.
		g.forget(func(h *holderRecord) bool { return h.epoch == n.Epoch && h.link.Node() == link.Node() })
	}
}

func (g *Grants) confirm(h *holderRecord, number uint64) {
	for len(h.unconfirmed) > 0 && h.unconfirmed[0].number <= number {
		inv := h.unconfirmed[0]
		h.unconfirmed = h.unconfirmed[1:]
		if s := g.keys[inv.key]; s != nil {
			if i := s.find(h); i >= 0 && s.copies[i].granted < inv.number {
				g.release(inv.key, s, i, true)
			}
		}
	}
}

// release ends the i-th copy of key. With refresh, its holder will get the new value.
func (g *Grants) release(key string, s *keyState, i int, refresh bool) {
	if refresh {
		s.waiting = append(s.waiting, s.copies[i])
	}
	s.copies = slices.Delete(s.copies, i, i+1)
	g.prune(key, s)
	if len(s.copies) == 0 && s.busy > 0 {
		g.onNoHolders(key)
	}
}

// prune forgets a key that has no holders and no write under way.
func (g *Grants) prune(key string, s *keyState) {
	if s.busy == 0 && len(s.copies) == 0 && len(s.waiting) == 0 {
		delete(g.keys, key)
		if *s = (keyState{}); len(g.free) < maxFree {
			g.free = append(g.free, s)
		}
	}
}

// Expire ends the epochs whose leases have been waited out.
func (g *Grants) Expire(now time.Duration) {
	g.forget(func(h *holderRecord) bool { return h.ends <= now })
}

// RecallAll asks every holder to drop its epoch.
func (g *Grants) RecallAll() {
	for _, h := range g.holders {
		h.link.Notify(Notice{Kind: Recall, Nest: g.nest, Epoch: h.epoch})
	}
}

// forget ends the epochs for which over returns true, with all their grants.
func (g *Grants) forget(over func(*holderRecord) bool) {
	for link, h := range g.holders {
		if !over(h) {
			continue
		}
		delete(g.holders, link)
		for key, s := range g.keys {
			s.waiting = slices.DeleteFunc(s.waiting, func(x heldCopy) bool { return x.holder == h })
			if i := s.find(h); i >= 0 {
				g.release(key, s, i, false)
			} else {
				g.prune(key, s)
			}
		}
	}
}
