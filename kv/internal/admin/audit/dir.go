package audit

import (
	"context"
	"errors"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/admin/health"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/nest"
	"github.com/pogokv/pogokv/kv/internal/replica"
)

// Dir checks the directory of a stopped member, and changes nothing in it.
func Dir(ctx context.Context, dir string) (Report, error) {
	r := Report{Problems: []string{}}
	s, err := store.Open(store.Options{Dir: dir, ReadOnly: true})
	if err == nil {
		defer s.Abort()
		err = r.checkStore(ctx, dir, s)
	}
	if err = r.noteDamage(err); err != nil {
		return Report{}, err
	}
	return r, nil
}

// noteDamage makes a problem of damage, and returns any other error.
func (r *Report) noteDamage(err error) error {
	if errors.Is(err, fault.ErrCorrupt) {
		r.problem("%v", err)
		return nil
	}
	return err
}

func (r *Report) checkStore(ctx context.Context, dir string, s *store.Store) error {
	if err := r.noteDamage(s.Verify(ctx)); err != nil {
		return err
	}
	settings, view, err := cluster.ReadSettings(s)
	if err != nil {
		return err
	}
	// Replicas stop at different moments. Only a lone member, once its log is
	// applied, has all its nests at the same one.
	groups, err := replica.Inspect(dir, s)
	alone := len(view.Members) == 1 && !slices.ContainsFunc(groups, func(g replica.GroupState) bool { return g.Config.Size() > 1 })
	if err == nil {
		err = cluster.Replay(dir, s, nest.Offline(settings.Nests), alone)
	}
	alone = alone && err == nil
	if err := r.noteDamage(err); err != nil {
		return err
	}
	var findings []finding
	for _, t := range s.Tables() {
		v, err := t.View()
		if err != nil {
			return err
		}
		found, err := inspect(ctx, v, t.Nest(), settings.Nests)
		if v.Close(); err != nil {
			return err
		}
		found.InCut = alone && found.Locks == 0
		findings = append(findings, finding{found, dir})
	}
	r.judge(findings, view.Table.Open)
	if alone && r.Replicas < len(view.Nests) {
		r.problem("%s has only %d of the %d nests, and there is no other member. Restore a backup.", dir, r.Replicas, len(view.Nests))
	}
	staying, _ := health.Staying(view)
	var below []ident.Nest
	for _, g := range groups {
		if view.Table.IsOpen(g.Nest) && len(g.Config.Voters) < min(view.Floor, staying) {
			below = append(below, g.Nest)
		}
	}
	if len(below) > 0 {
		r.problem("The floor of %d was not met in %s when this member stopped. It is restored once the members run.", view.Floor, health.Nests(below))
	}
	return nil
}
