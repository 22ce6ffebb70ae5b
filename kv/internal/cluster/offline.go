package cluster

import (
	"github.com/pogokv/pogokv/kv/internal/cluster/registry"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/replica"
)

// Replay is replica.Replay for a member's directory, which may hold the registry too.
func Replay(dir string, s *store.Store, newMachine func(*replica.Group) replica.Machine, uncommitted bool) error {
	return replica.Replay(dir, s, withRegistry(newMachine, func(*registry.Roster) {}), uncommitted)
}
