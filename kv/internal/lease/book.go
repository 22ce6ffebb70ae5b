package lease

import (
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// A Book is one keeper's record of its holders, for one term. Times are by the
// keeper's monotonic clock. It is not safe for concurrent use.
type Book struct {
	nest    ident.Nest
	term    uint64
	length  time.Duration
	cleared func(key string)

	serial  uint64
	holders map[Link]*holder
	keys    map[string]*page
	blank   []*page // For use again: most pages last for one write.
}

// maxBlank bounds the pages kept for use again.
const maxBlank = 256

// A holder is the keeper's side of one epoch.
type holder struct {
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

// A page is what the book knows of a key that is held or busy.
type page struct {
	busy   int    // Accepted entries that may change the key.
	holds  []hold // Who may be reading a copy.
	former []hold // Who gave one up for a write, and is owed the new value.
}

type hold struct {
	holder      *holder
	granted     uint64
	invalidated bool // An invalidation was sent after that grant.
	wrote       bool // It gave up its copy for a write of its own.
}

// NewBook returns an empty book. cleared is called when a busy key has lost its
// last holder, so that its writes may be proposed.
func NewBook(nest ident.Nest, term uint64, length time.Duration, cleared func(key string)) *Book {
	return &Book{
		nest: nest, term: term, length: length, cleared: cleared,
		holders: map[Link]*holder{}, keys: map[string]*page{},
	}
}

// Extend gives the holder at link a lease, in a new epoch if it has none. left
// is what remains of the keeper's own lease, which no grant outlasts.
func (b *Book) Extend(link Link, now, left time.Duration) Terms {
	h := b.holders[link]
	if h == nil {
		b.serial++
		h = &holder{link: link, epoch: Epoch{b.term, b.serial}}
		b.holders[link] = h
	}
	if len(h.unconfirmed) > 0 {
		// Otherwise a holder that renews and never confirms stops writes for ever.
		left = min(left, h.unconfirmed[0].sent+b.length-now)
	}
	if left = max(left, 0); left > 0 {
		h.ends = max(h.ends, now+WaitOut(left))
	}
	return Terms{Epoch: h.epoch, For: left}
}

// Grant records that link, which Extend has given an epoch, holds key. It
// returns the grant's number. The key must be neither busy nor locked.
func (b *Book) Grant(link Link, key string) uint64 {
	return b.grant(b.holders[link], b.page(key))
}

func (b *Book) grant(h *holder, p *page) uint64 {
	h.number++
	if i := p.find(h); i >= 0 {
		p.holds[i] = hold{holder: h, granted: h.number}
	} else {
		p.holds = append(p.holds, hold{holder: h, granted: h.number})
	}
	return h.number
}

func (p *page) find(h *holder) int {
	return slices.IndexFunc(p.holds, func(x hold) bool { return x.holder == h })
}

func (b *Book) page(key string) *page {
	p := b.keys[key]
	if p == nil {
		if last := len(b.blank) - 1; last >= 0 {
			p, b.blank = b.blank[last], b.blank[:last]
		} else {
			p = &page{}
		}
		b.keys[key] = p
	}
	return p
}

// Copies returns how many hold key or are owed it, and whether it is busy.
func (b *Book) Copies(key string) (n int, busy bool) {
	if p := b.keys[key]; p != nil {
		return len(p.holds) + len(p.former), p.busy > 0
	}
	return 0, false
}

// Holders returns the nodes that hold key or are owed it.
func (b *Book) Holders(key string) (nodes []ident.Node) {
	if p := b.keys[key]; p != nil {
		for _, x := range slices.Concat(p.holds, p.former) {
			if node := x.holder.link.Node(); !slices.Contains(nodes, node) {
				nodes = append(nodes, node)
			}
		}
	}
	return nodes
}

// Empty reports whether every lease is returned or over.
func (b *Book) Empty() bool { return len(b.holders) == 0 }

// Begin makes key busy, and invalidates its holders. It reports whether there
// are none, so that the write may be proposed at once; otherwise cleared tells.
func (b *Book) Begin(key string, now time.Duration) (clear bool) {
	p := b.page(key)
	p.busy++
	for i := range p.holds {
		if x := &p.holds[i]; !x.invalidated {
			x.invalidated = true
			h := x.holder
			h.number++
			h.unconfirmed = append(h.unconfirmed, invalidation{h.number, key, now})
			h.link.Notify(Notice{Kind: Invalidate, Nest: b.nest, Epoch: h.epoch, Number: h.number, Key: key})
		}
	}
	return len(p.holds) == 0
}

// End undoes one Begin. It reports whether former holders now wait for Settle.
func (b *Book) End(key string) (owed bool) {
	p := b.keys[key]
	p.busy--
	b.tidy(key, p)
	return p.busy == 0 && len(p.former) > 0
}

// Owed reports whether key is not busy and its former holders wait for Settle.
func (b *Book) Owed(key string) bool {
	p := b.keys[key]
	return p != nil && p.busy == 0 && len(p.former) > 0
}

// Settle grants c to the former holders of key, which is neither busy nor
// locked. If c is absent, it tells them that no copy will come.
func (b *Book) Settle(key string, c cell.Cell) {
	p := b.keys[key]
	sharers := 0
	for _, x := range p.former {
		if !x.wrote {
			sharers++
		}
	}
	for _, x := range p.former {
		n := Notice{Kind: Gone, Nest: b.nest, Epoch: x.holder.epoch, Key: key}
		if c.Version != 0 {
			n.Kind, n.Number, n.Cell = Refresh, b.grant(x.holder, p), c
			if !x.wrote {
				n.Sharers = sharers
			}
		}
		x.holder.link.Notify(n)
	}
	p.former = p.former[:0]
	b.tidy(key, p)
}

// Yield takes back the copy that a writer dropped before it sent its write, and
// so saves it a round trip. It is owed the new value. Call it before Begin.
func (b *Book) Yield(link Link, n Notice) { b.takeBack(link, n, true) }

func (b *Book) takeBack(link Link, n Notice, wrote bool) {
	h, p := b.holders[link], b.keys[n.Key]
	if h == nil || p == nil || h.epoch != n.Epoch {
		return
	}
	// A later grant is on its way to the holder, and still stands.
	if i := p.find(h); i >= 0 && p.holds[i].granted == n.Number {
		p.holds[i].wrote = wrote
		b.release(n.Key, p, i, wrote)
	}
}

// Receive acts on a notice from a holder. One of another epoch is ignored.
func (b *Book) Receive(link Link, n Notice) {
	switch n.Kind {
	case Confirm:
		if h := b.holders[link]; h != nil && h.epoch == n.Epoch {
			b.confirm(h, n.Number)
		}
	case Return:
		b.takeBack(link, n, false)
	case Drop:
		// It may come down a newer connection than the epoch's own.
		b.forget(func(h *holder) bool { return h.epoch == n.Epoch && h.link.Node() == link.Node() })
	}
}

func (b *Book) confirm(h *holder, number uint64) {
	for len(h.unconfirmed) > 0 && h.unconfirmed[0].number <= number {
		inv := h.unconfirmed[0]
		h.unconfirmed = h.unconfirmed[1:]
		if p := b.keys[inv.key]; p != nil {
			if i := p.find(h); i >= 0 && p.holds[i].granted < inv.number {
				b.release(inv.key, p, i, true)
			}
		}
	}
}

func (b *Book) release(key string, p *page, i int, owed bool) {
	if owed {
		p.former = append(p.former, p.holds[i])
	}
	p.holds = slices.Delete(p.holds, i, i+1)
	b.tidy(key, p)
	if len(p.holds) == 0 && p.busy > 0 {
		b.cleared(key)
	}
}

func (b *Book) tidy(key string, p *page) {
	if p.busy == 0 && len(p.holds) == 0 && len(p.former) == 0 {
		delete(b.keys, key)
		if *p = (page{}); len(b.blank) < maxBlank {
			b.blank = append(b.blank, p)
		}
	}
}

// Expire ends the epochs whose leases have been waited out.
func (b *Book) Expire(now time.Duration) {
	b.forget(func(h *holder) bool { return h.ends <= now })
}

// RecallAll asks every holder to drop its epoch.
func (b *Book) RecallAll() {
	for _, h := range b.holders {
		h.link.Notify(Notice{Kind: Recall, Nest: b.nest, Epoch: h.epoch})
	}
}

func (b *Book) forget(over func(*holder) bool) {
	for link, h := range b.holders {
		if !over(h) {
			continue
		}
		delete(b.holders, link)
		for key, p := range b.keys {
			p.former = slices.DeleteFunc(p.former, func(x hold) bool { return x.holder == h })
			if i := p.find(h); i >= 0 {
				b.release(key, p, i, false)
			} else {
				b.tidy(key, p)
			}
		}
	}
}
