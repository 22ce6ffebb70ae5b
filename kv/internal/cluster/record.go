package cluster

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

var (
	// ErrRemoved stops a node that is no longer a member.
	ErrRemoved = errors.New("this node was removed from the cluster; to join again as a new node, empty its directory")
	// ErrOldCopy stops a node whose directory has lost what it once promised.
	ErrOldCopy = errors.New("this directory is an old copy of a member's, and may have forgotten votes and writes; empty it and start again with a join list, to rejoin as a new node")
)

const (
	recordName = "node"
	// lineageLength is how many starts' nonces a node shows. With only the
	// last, an old copy would pass once it had been started often enough.
	lineageLength = 16
)

// A record is all that a member knows outside its groups. It is written whole,
// so one sync covers any change.
type record struct {
	ID      ident.Node
	Boot    uint64       // Counts the starts with a port.
	Nonces  []uint64     // Of the latest starts, newest first.
	Pledge  []ident.Node `json:",omitempty"` // Who founds with us; the first is the founder.
	OldCopy bool         `json:",omitempty"`
	// LogCreated is when the file system made the log's folder, if it says. Another
	// time shows that the directory was copied, and sets Unvetted until vetCopy is done.
	LogCreated int64 `json:",omitempty"`
	Unvetted   bool  `json:",omitempty"`

	// Settings.Cluster is zero while the node is empty.
	Settings Settings
	Roster   *registry.Roster       `json:",omitempty"`
	Genesis  *genesis               `json:",omitempty"` // Kept for founding members that have yet to ask for it.
	Contacts map[ident.Node]contact `json:",omitempty"`

	Planting   bool        `json:",omitempty"`
	Recovering *recovering `json:",omitempty"`
}

// A contact is what a member said of itself at its latest known start.
type contact struct {
	Boot, Nonce uint64
	Addr        string
}

// contradicts reports whether a node at start number boot, with these nonces,
// cannot be descended from the start that k remembers.
func (k contact) contradicts(boot uint64, nonces []uint64) bool {
	if boot < k.Boot {
		return true
	}
	back := boot - k.Boot
	return k.Boot != 0 && back < uint64(len(nonces)) && nonces[back] != k.Nonce
}

func (r *record) empty() bool { return r.Settings.Cluster == 0 }

func (r *record) nextBoot() {
	r.Boot++
	r.Nonces = slices.Insert(r.Nonces[:min(len(r.Nonces), lineageLength-1)], 0, ident.Random())
}

// usable says why no node may run on this directory, if none may.
func (r *record) usable(dir string) error {
	switch {
	case r.Planting:
		return fmt.Errorf("%w: a restore into %s was interrupted; run it again", fault.ErrInvalid, dir)
	case r.Recovering != nil:
		return fmt.Errorf("%w: a recovery of %s was interrupted; run `kv recover` again on the same directories", fault.ErrInvalid, dir)
	case r.OldCopy:
		return fmt.Errorf("%s: %w", dir, ErrOldCopy)
	case !r.empty() && r.Roster.IsRetired(r.ID):
		return fmt.Errorf("%s: %w", dir, ErrRemoved)
	}
	return nil
}

// readRecord returns the zero record for a new directory.
func readRecord(s *store.Store) (record, error) {
	var r record
	data, err := s.Meta(recordName)
	if err != nil || data == nil {
		return r, err
	}
	if err := json.Unmarshal(data, &r); err != nil || !r.empty() && r.Roster == nil {
		return r, fmt.Errorf("%w: the node's record cannot be read", fault.ErrCorrupt)
	}
	return r, nil
}

func (r *record) write(s *store.Store) error {
	if err := s.SetMeta(recordName, encode(r)); err != nil {
		return fmt.Errorf("saving the node's record: %w", err)
	}
	return nil
}

// encode is json.Marshal for this package's own types, none of which has a
// field that could fail.
func encode[T any](v T) []byte {
	data, _ := json.Marshal(v)
	return data
}

func defaultName(id ident.Node) string { return "node-" + id.String()[:6] }

// describe returns this node's line of the roster, as its options would have it.
func (c *Cluster) describe() registry.Member {
	old, _ := c.roster.Load().Member(c.self)
	return registry.Member{
		ID:   c.self,
		Name: cmp.Or(c.opts.Name, old.Name, defaultName(c.self)),
		Zone: cmp.Or(c.opts.Zone, old.Zone),
		Addr: c.opts.Advertise,
		Boot: c.boot,
	}
}

// save syncs the record as it now stands. One goroutine at a time calls it:
// Start, then saveLoop, then the teardown.
func (c *Cluster) save() error {
	c.mu.Lock()
	r := c.rec
	r.Contacts = maps.Clone(r.Contacts)
	c.unsaved = false
	c.mu.Unlock()
	return r.write(c.store)
}

func (c *Cluster) saveIfChanged() error {
	c.mu.Lock()
	unsaved := c.unsaved
	c.mu.Unlock()
	if !unsaved {
		return nil
	}
	return c.save()
}

func (c *Cluster) saveLaterLocked() {
	c.unsaved = true
	nudge(c.wakeSaver)
}

func (c *Cluster) saveLoop() {
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-c.wakeSaver:
			if err := c.saveIfChanged(); err != nil {
				c.fail(err)
			}
		}
	}
}
