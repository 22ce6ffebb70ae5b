package state

import "github.com/pogokv/pogokv/kv/internal/base/ident"

// MendShare gives the nest a share, and has it forget all handovers and openings. Like Mend,
// it works outside any log. Call MendHome for each record whose key this makes at home, or
// no longer so.
func (s *State) MendShare(share ident.Share) {
	s.setHome(Home{Nest: s.nest, Share: share})
	s.homes.Openings = 0
	s.table.Delete(Homes, openingsKey)
}

// MendHome makes the record at key fit the nest's new share. A cell stays, as a guest if the
// nest is no longer its home. A trail goes, and so does a tombstone that is now at home.
func (s *State) MendHome(key string) error {
	rec, err := s.Record(key)
	if err != nil {
		return err
	}
	home := s.IsHome(key)
	if home {
		s.table.Delete(Guests, key)
	} else if rec.IsHere() {
		s.table.Set(Guests, key, []byte{})
	}
	if rec.Kind == Trail || rec.Kind == Tombstone && home {
		return s.Mend(key, Record{})
	}
	return nil
}
