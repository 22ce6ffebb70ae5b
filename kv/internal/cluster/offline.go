package cluster

import (
	"cmp"
	"fmt"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/replica"
	"github.com/pogokv/pogokv/wire"
)

// Replay is replica.Replay for a member's directory, which may hold the registry too.
func Replay(dir string, s *store.Store, newMachine func(*replica.Group) replica.Machine, uncommitted bool) error {
	r, err := readRecord(s)
	if err != nil {
		return err
	}
	return replica.Replay(dir, s, withRegistry(newMachine, r.Settings.Nests, func(*registry.Roster) {}), uncommitted)
}

// Create makes the empty directory dir a new cluster of one member, with the
// rows that fill puts in each nest's table. It refuses the plain tokens in
// revoked. If fill fails, dir stays empty.
func Create(dir string, floor, nests int, lease time.Duration, feeds change.Catalog, revoked []wire.Key, fill func(tables []*store.Staging) error) (err error) {
	if err := checkShape(floor, nests, lease); err != nil {
		return err
	}
	s, err := openOffline(dir)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, s.Close()) }()
	old, err := readRecord(s)
	if err != nil {
		return err
	}
	if !old.empty() {
		return fmt.Errorf("%w: %s already holds a database; restore into an empty directory", fault.ErrInvalid, dir)
	}
	id := ident.NewMember(ident.Random)
	b, err := newBootstrap([]registry.Member{{ID: id, Name: defaultName(id)}}, floor, nests, lease)
	if err != nil {
		return err
	}
	b.Roster.Catalog, b.Roster.Access.Revoked = feeds, revoked
	staged, err := stageFilled(s, b.Settings.Nests, fill)
	if err != nil {
		return err
	}
	if err := (&record{Restoring: true}).write(s); err != nil {
		return err
	}
	if err := b.install(s, id, func(n ident.Nest) (*store.Staging, error) { return staged[n], nil }); err != nil {
		return err
	}
	return (&record{ID: id, Settings: b.Settings, Roster: b.Roster}).write(s)
}

func stageFilled(s *store.Store, nests int, fill func([]*store.Staging) error) (staged []*store.Staging, err error) {
	defer func() {
		if err != nil {
			for _, t := range staged {
				t.Discard()
			}
		}
	}()
	for i := range nests {
		t, err := s.Stage(ident.Nest(i))
		if err != nil {
			return staged, err
		}
		staged = append(staged, t)
	}
	return staged, fill(staged)
}

func openOffline(dir string) (*store.Store, error) { return store.Open(offlineOptions(dir)) }

func offlineOptions(dir string) store.Options {
	o := Options{}.withDefaults()
	return store.Options{Dir: dir, Logger: o.Logger, Hooks: o.Hooks, Fatal: func(error) {}}
}

// ReadSettings returns what a stopped member's directory says of its cluster.
// The view has the floor and the members, none of them up, and no voters:
// replica.Inspect gives those.
func ReadSettings(s *store.Store) (Settings, View, error) {
	r, err := readRecord(s)
	if err != nil {
		return Settings{}, View{}, err
	}
	if r.empty() {
		return Settings{}, View{}, fmt.Errorf("%w: the directory holds no database", fault.ErrInvalid)
	}
	return r.Settings, blankView(r.Roster), nil
}
