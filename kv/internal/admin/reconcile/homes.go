package reconcile

import (
	"context"
	"errors"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
)

// Nests that survive from different moments may disagree about who is home, and a handover may
// be half done. So each nest is given the share that the registry lists, and the cells that this
// leaves away from home are carried there.

// rehome gives a nest its share. Cells that are no longer at home become guests with no trail.
func (m *mender) rehome(ctx context.Context, nest ident.Nest) error {
	s := m.states[nest]
	m.before[nest] = s.Home()
	s.MendShare(m.homes.Share(nest))
	return m.eachRehomed(ctx, nest, s.MendHome)
}

// carryHome moves the cells that rehome made guests, and that placeGuests kept, to their homes.
func (m *mender) carryHome(ctx context.Context, nest ident.Nest) error {
	return m.eachRehomed(ctx, nest, func(key string) error {
		home := m.index.Home(key)
		rec, err := m.states[nest].Record(key)
		if err != nil || home == nest || rec.Kind != state.Live {
			return err
		}
		return errors.Join(m.states[home].Mend(key, rec), m.states[nest].Mend(key, state.Record{}))
	})
}

// eachRehomed calls fn for the nest's records whose keys were at home there and are not, or the
// other way round.
func (m *mender) eachRehomed(ctx context.Context, nest ident.Nest, fn func(key string) error) error {
	before, now := m.before[nest], m.states[nest].Home()
	if len(before.Cursors) == 0 && slices.Equal(before.Share, now.Share) {
		return nil
	}
	for start := ""; ; {
		var keys []string
		next := ""
		err := m.tables[nest].Range(state.Records, start, "", func(key string, _ []byte) bool {
			if len(keys) == page {
				next = key
			} else if before.Has(key) != now.Has(key) {
				keys = append(keys, key)
			}
			return next == ""
		})
		for i := 0; err == nil && i < len(keys); i++ {
			err = fn(keys[i])
		}
		m.commit()
		if err, start = errors.Join(err, ctx.Err()), next; err != nil || start == "" {
			return err
		}
	}
}
