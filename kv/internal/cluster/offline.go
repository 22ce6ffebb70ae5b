package cluster

import (
	"github.com/pogokv/pogokv/kv/internal/registry"
	"github.com/pogokv/pogokv/kv/internal/replica"
	"github.com/pogokv/pogokv/kv/internal/store"
)

// Replay is replica.Replay for a member's directory, which may hold the registry too.
func Replay(dir string, s *store.Store, newMachine func(*replica.Group) replica.Machine, uncommitted bool) error {
	return replica.Replay(dir, s, withRegistry(newMachine, func(*registry.Roster) {}), uncommitted)
}
