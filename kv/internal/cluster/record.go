package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/wire"
)

var (
	// ErrRemoved stops a node that is no longer a member.
	ErrRemoved = errors.New("this node was removed from the cluster; to join again as a new node, empty its directory")
	// ErrOldCopy stops a node whose directory lacks votes or writes that it once acknowledged.
	ErrOldCopy = errors.New("this directory is an old copy of a member's, and may have forgotten votes and writes; empty it and start again with a join list, to rejoin as a new node")
)

const (
	recordName = "node"
	// maxNonces is how many starts' nonces a node shows. With only the last, an
	// old copy would pass once it had been started often enough.
	maxNonces = 16
)

// A record is all that a member stores outside its groups. It is written whole,
// so one sync covers any change. The JSON names are part of the stored format.
type record struct {
	ID     ident.Node
	Boot   uint64   // Counts the starts with a port.
	Nonces []uint64 // Of the latest starts, newest first.
	// Pledge lists the empty nodes with which this one has agreed to found a
	// cluster. The first of them does the founding.
	Pledge  []ident.Node `json:",omitempty"`
	OldCopy bool         `json:",omitempty"` // A peer has shown the directory to be one.
	// LogCreated is when the file system made the log's folder, if it says. Another
	// time shows that the directory was copied, and sets Unvetted until vetCopy is done.
	LogCreated int64 `json:",omitempty"`
	Unvetted   bool  `json:",omitempty"`

	// Settings.Cluster is zero while the node is empty.
	Settings     Settings
	Roster       *registry.Roster           `json:",omitempty"`
	Bootstrap    *bootstrap                 `json:"Genesis,omitempty"`  // Kept for founding members that have yet to ask for it.
	Incarnations map[ident.Node]incarnation `json:"Contacts,omitempty"` // The other members' latest starts.

	// These are set while the directory is being rewritten.
	Restoring  bool        `json:"Planting,omitempty"`
	Recovering *recovering `json:",omitempty"`
}

func (r *record) empty() bool { return r.Settings.Cluster == 0 }

func (r *record) nextBoot() {
	r.Boot++
	r.Nonces = slices.Insert(r.Nonces[:min(len(r.Nonces), maxNonces-1)], 0, ident.Random())
}

// usable says why no node may run on this directory, if none may.
func (r *record) usable(dir string) error {
	switch {
	case r.Restoring:
		return fmt.Errorf("%w: a restore into %s was interrupted; run it again", fault.ErrInvalid, dir)
	case r.Recovering != nil:
		return fmt.Errorf("%w: a recovery of %s was interrupted; run `kv recover` again on the same directories", fault.ErrInvalid, dir)
	case r.OldCopy:
		return fmt.Errorf("%s: %w", dir, ErrOldCopy)
	case !r.empty() && r.Roster.IsRetired(r.ID):
		return fmt.Errorf("%s: %w", dir, ErrRemoved)
	case !r.empty() && wire.CheckVersion(r.Roster.Speaks()) != nil:
		return fmt.Errorf("%w: %s: %w", fault.ErrInvalid, dir, wire.CheckVersion(r.Roster.Speaks()))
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
	r.Roster = r.Roster.WithFounded(r.Settings.Nests)
	if b := r.Bootstrap; b != nil {
		b.Roster = b.Roster.WithFounded(r.Settings.Nests)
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
