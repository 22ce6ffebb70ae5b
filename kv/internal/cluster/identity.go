package cluster

import (
	"errors"
	"fmt"
	"strings"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/wire"
)

// An identity is who this node is during one run. It is fixed before the node
// answers anyone.
type identity struct {
	id      ident.Node
	visitor bool
	dir     string
	addr    string   // As advertised. Empty if the node has no port.
	boot    uint64   // The number of this start.
	nonces  []uint64 // Of this start and those before it, newest first.
}

// An incarnation is one start of a member, as its peers remember it.
type incarnation struct {
	Boot, Nonce uint64
	Addr        string
}

// contradicts reports whether a node at start number boot, with these nonces,
// cannot have gone through the start k. Its directory is then an old copy.
func (k incarnation) contradicts(boot uint64, nonces []uint64) bool {
	if boot < k.Boot {
		return true
	}
	back := boot - k.Boot
	return k.Boot != 0 && back < uint64(len(nonces)) && nonces[back] != k.Nonce
}

func defaultName(id ident.Node) string { return "node-" + id.String()[:6] }

// beginStart reads the record of a member's directory, and syncs this start
// into it. A new directory gets its node id here.
func beginStart(s *store.Store, o Options) (record, error) {
	rec, err := readRecord(s)
	if err == nil {
		err = rec.usable(o.Dir)
	}
	if err != nil {
		return record{}, err
	}
	if rec.ID == 0 {
		rec.ID = ident.NewMember(o.Hooks.Uint64)
	}
	if o.Listener == nil {
		// Nobody will hear of this start, so it need not be counted.
		return rec, checkPortless(o, rec.Roster)
	}
	// Starts that only wait to be vetted count as one, or they would push out
	// the nonces by which an old copy is known.
	if !rec.Unvetted {
		rec.nextBoot()
		rec.Unvetted = rec.isCopyIn(o.Dir) && len(rec.Roster.Members) > 1
	}
	return rec, rec.write(s)
}

// checkPortless refuses to run a member of a larger cluster without a port.
func checkPortless(o Options, roster *registry.Roster) error {
	if o.Listener == nil && roster != nil && len(roster.Members) > 1 {
		return fmt.Errorf("%w: %s belongs to a cluster of %d members and cannot be opened without a port; start it with `kv serve` or an address to listen on, and reach it by that address",
			fault.ErrInvalid, o.Dir, len(roster.Members))
	}
	return nil
}

// rejection returns the reason to stop, if a dial failed because the peer holds
// this node to be removed or an old copy. This node's refusals of others have
// the same codes, so the text must name this node.
func (i identity) rejection(dialErr error) error {
	r, ok := errors.AsType[*wire.Refusal](dialErr)
	if !ok || !strings.Contains(r.Reason, i.id.String()) {
		return nil
	}
	switch r.Code {
	case refusedRemoved:
		return ErrRemoved
	case refusedOldCopy:
		return fmt.Errorf("%s: %w (%s)", i.dir, ErrOldCopy, r.Reason)
	}
	return nil
}
