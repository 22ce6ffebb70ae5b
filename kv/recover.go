package kv

import (
	"context"
	"fmt"

	"github.com/pogokv/pogokv/kv/internal/admin/reconcile"
	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/cluster"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/nest"
)

// A Recovery says what [Recover] could save, nest by nest.
type Recovery struct {
	// Intact lists the nests of which a majority survived.
	Intact []int `json:"intact"`
	// MayHaveLost lists those of which only a minority did. Their latest writes
	// may be missing.
	MayHaveLost []int `json:"may_have_lost"`
	// Lost lists those of which nothing survived.
	Lost []int `json:"lost"`
	// Mended counts the locks that were settled and the records that were put right.
	Mended int `json:"mended"`
}

// Recover makes a working cluster of the stopped members in dirs, for when a
// majority is lost for good. It may lose acknowledged writes: in a nest that is not
// Intact, recent writes and deletes may be undone, and so may that nest's part of a
// transaction. Versions still only grow.
//
// Name all survivors in one call. They get a new cluster id, so a lost member that
// turns up again is refused, and regain the floor once they and new members are
// started. If Recover is interrupted, run it again; until then they cannot start.
// If a replica that it needs is damaged, it gives ErrCorrupt and changes nothing.
func Recover(ctx context.Context, dirs []string) (Recovery, error) {
	if len(dirs) == 0 {
		return Recovery{}, fmt.Errorf("%w: name the directory of each surviving member", ErrInvalid)
	}
	if err := ctx.Err(); err != nil {
		return Recovery{}, err
	}
	founded, err := foundedNests(dirs[0])
	if err != nil {
		return Recovery{}, err
	}
	r := Recovery{Intact: []int{}, MayHaveLost: []int{}, Lost: []int{}}
	outcome, err := cluster.Recover(dirs, nest.Offline(founded), func(tables []*store.Table, homes ident.Homes, feeds change.Catalog) (err error) {
		r.Mended, err = reconcile.Tables(ctx, tables, founded, homes, feeds)
		return err
	})
	if err != nil {
		return Recovery{}, err
	}
	lists := map[cluster.NestOutcome]*[]int{cluster.Intact: &r.Intact, cluster.MayHaveLost: &r.MayHaveLost, cluster.Lost: &r.Lost}
	for _, n := range outcome.Nests {
		*lists[n.Outcome] = append(*lists[n.Outcome], int(n.Nest))
	}
	return r, nil
}

func foundedNests(dir string) (int, error) {
	s, err := store.Open(store.Options{Dir: dir, ReadOnly: true})
	if err != nil {
		return 0, err
	}
	defer s.Abort()
	settings, _, err := cluster.ReadSettings(s)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", dir, err)
	}
	return settings.Nests, nil
}
