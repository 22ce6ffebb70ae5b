package kv

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/node"
)

// A Location says which nodes hold a cell, by name, and why. A visitor is named
// "visitor-" and the end of its id. In JSON the key is "key", or "key_base64" if
// it is not UTF-8.
type Location struct {
	Key    string   `json:"-"`
	Keeper string   `json:"keeper"`
	Floor  []string `json:"floor"`  // The members that have it on disk, the keeper too.
	Copies []string `json:"copies"` // The nodes that have a demand copy.
	Nest   int      `json:"nest"`   // Where it lives.
	Home   int      `json:"home"`   // The nest whose share holds its key's hash.
	// Moves and Demand count recent events, and fade with [Config.HalfLife].
	Moves  float64  `json:"moves"`
	Demand []Demand `json:"demand"`

	Version Version   `json:"version"`
	Expires time.Time `json:"expires,omitzero"`
	Size    int       `json:"size"`           // Of the value, in bytes.
	Preview []byte    `json:"preview_base64"` // The first 256 of them.
}

// Demand is one node's recent use of a cell, as its keeper saw it. A visitor's
// writes are counted for its nearest member.
type Demand struct {
	Node   string  `json:"node"`
	Reads  float64 `json:"reads"`
	Writes float64 `json:"writes"`
}

// MarshalJSON implements json.Marshaler.
func (l Location) MarshalJSON() ([]byte, error) {
	return json.Marshal(locationJSON{newKeyJSON(l.Key), plainLocation(l)})
}

// UnmarshalJSON implements json.Unmarshaler.
func (l *Location) UnmarshalJSON(b []byte) error {
	var j locationJSON
	err := json.Unmarshal(b, &j)
	*l = Location(j.plainLocation)
	l.Key = j.key()
	return err
}

type plainLocation Location

type locationJSON struct {
	keyJSON
	plainLocation
}

// Where finds the cell at key, or returns [ErrNotFound]. It does not count as
// demand for the cell.
func (db *DB) Where(ctx context.Context, key string) (Location, error) {
	if err := cell.CheckKey(key); err != nil {
		return Location{}, err
	}
	return ask[Location](ctx, db.service.Administer, verbWhere, key)
}

func where(ctx context.Context, n *node.Node, key string) (Location, error) {
	if err := cell.CheckKey(key); err != nil {
		return Location{}, err
	}
	found, ok, err := n.Locate(ctx, key)
	if err != nil {
		return Location{}, err
	}
	if !ok {
		return Location{}, ErrNotFound
	}
	view := n.Cluster.View()
	l := Location{
		Key: key, Keeper: view.Name(n.Cluster.Keeper(found.Nest)),
		Floor: view.Names(view.Nest(found.Nest).Voters), Copies: view.Names(found.Holders),
		Nest: int(found.Nest), Home: int(found.Home),
		Moves: float64(found.Demand.Moves), Demand: []Demand{},
		Version: Version(found.Preview.Version), Expires: expiryTime(found.Preview.Expires).UTC(),
		Size: int(found.Size), Preview: cloneValue(found.Preview.Value),
	}
	for _, c := range found.Demand.Nodes {
		l.Demand = append(l.Demand, Demand{view.Name(ident.Node(c.Node)), float64(c.Reads), float64(c.Writes)})
	}
	slices.SortFunc(l.Demand, func(a, b Demand) int { return cmp.Compare(a.Node, b.Node) })
	return l, nil
}
