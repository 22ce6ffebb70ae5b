package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/pogokv/pogokv/kv/internal/admin/cut"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/node"
)

// VerbPart names the order whose work is WritePart.
const VerbPart = "backup-part"

// patience spans an election or two. A first try that meets damage may take longer,
// and is worth a second.
const patience = 15 * time.Second

// Write writes a backup of n's cluster. It writes nothing until every keeper has
// put its part aside.
func Write(ctx context.Context, n *node.Node, desk *cut.Desk, out io.Writer) error {
	c, err := desk.Take(ctx, n, cut.Request{Verb: VerbPart, Patience: patience, MinTries: 2})
	if err != nil {
		return err
	}
	defer c.Close()
	h := header{Floor: n.Cluster.View().Floor, Nests: len(c.View.Nests), Lease: n.Cluster.Settings().Lease, Taken: c.Taken}
	return writeFile(out, h, func(w io.Writer) (all totals, err error) {
		for _, part := range c.Parts {
			var t totals
			if err := json.Unmarshal(part.Result, &t); err != nil {
				return all, err
			}
			if _, err := io.Copy(w, part.Rest); err != nil {
				return all, err
			}
			all = totals{all.Cells + t.Cells, max(all.Counter, t.Counter)}
		}
		return all, nil
	})
}

// WritePart is a cut.Work that writes the totals of the nests that a member keeps,
// and then their cells. They go through a spool, since an open view holds back
// the store, and the reader may be slow.
func WritePart(ctx context.Context, share cut.Share, out io.Writer) error {
	n := share.Node
	s := &spool{dir: n.Options.Cluster.Dir, spare: n.Cluster.Store().Spare}
	defer s.close()
	var t totals
	now := n.Clock.Now().Wall
	err := writeFrame(s, func(e *encoder) error {
		for _, sight := range share.Sights {
			err := writeNest(ctx, e, sight.View, now, &t)
			sight.View.Close()
			if errors.Is(err, fault.ErrCorrupt) && sight.Damaged(err) {
				err = fault.Unavailable(err) // The next keeper has it whole.
			}
			if err != nil {
				return fmt.Errorf("nest %d: %w", sight.Group.Nest(), err)
			}
		}
		return nil
	})
	if err == nil {
		err = json.NewEncoder(out).Encode(t)
	}
	if err == nil {
		err = s.drain(out)
	}
	return err
}

func writeNest(ctx context.Context, e *encoder, view *store.View, now int64, t *totals) error {
	var census state.Census
	err := view.Each(func(space store.Space, key string, value []byte) error {
		if err := cmp.Or(ctx.Err(), census.Add(space, key, value)); err != nil || space != state.Records {
			return err
		}
		rec, err := state.DecodeRecord(key, value)
		if err != nil || rec.Kind != state.Live || rec.Overdue(now) {
			return err
		}
		t.Cells++
		return e.cell(key, rec.Cell)
	})
	t.Counter = max(t.Counter, census.Stored.Counter)
	return cmp.Or(err, census.Check())
}
