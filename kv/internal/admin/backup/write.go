package backup

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/node"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
	"github.com/pogokv/pogokv/kv/internal/watch/feed"
)

// Write writes a backup of n's cluster, from a snapshot of all keys.
func Write(ctx context.Context, n *node.Node, out io.Writer) error {
	catalog, _, err := feed.List(ctx, n.Router)
	if err != nil {
		return err
	}
	revoked := n.Cluster.RevokedPlainTokens(ctx)
	pinned, err := n.Pin(ctx, cell.Range{}, false)
	if err != nil {
		return err
	}
	defer front.KeepSnapshot(ctx, n, pinned.Snapshot)()
	h := header{Floor: n.Cluster.View().Floor, Nests: len(pinned.Nests), Lease: n.Cluster.Settings().Lease, Taken: time.Now(), Catalog: *catalog, Revoked: revoked}
	// What is written cannot be taken back. So a keeper that has lost cells must find that
	// out first, and give way to another replica.
	if _, err := n.CountPinned(ctx, cell.Query{Snapshot: pinned.Snapshot}); err != nil {
		return err
	}
	return writeFile(out, h, func(w io.Writer) (all totals, err error) {
		err = writeFrame(w, func(e *encoder) error {
			for i, nest := range pinned.Nests {
				meta := pinned.Metas[i]
				if err := writeNest(ctx, e, n, cell.Snapshot{ID: pinned.ID, Nests: []ident.Nest{nest}}, meta); err != nil {
					return err
				}
				all = totals{all.Cells + int(meta.Cells), max(all.Counter, meta.Counter)}
			}
			return nil
		})
		return all, err
	})
}

// writeNest writes the cells of a snapshot's one nest, and compares them with the nest's counts.
func writeNest(ctx context.Context, e *encoder, s front.Scanner, snapshot cell.Snapshot, counts state.Meta) error {
	var cells, bytes int64
	for q := (cell.Query{Step: cell.ScanNext, Snapshot: snapshot, Limit: cell.MaxPage}); ; {
		page, err := s.Scan(ctx, q)
		if err != nil {
			return err
		}
		for _, item := range page.Items {
			if err := e.cell(item.Key, item.Cell); err != nil {
				return err
			}
			cells, bytes = cells+1, bytes+int64(len(item.Key)+len(item.Value))
		}
		if q.Start = page.Next; q.Start == "" {
			break
		}
	}
	if cells != counts.Cells || bytes != counts.Bytes {
		return fmt.Errorf("%w: nest %d counts %d cells and %d bytes, and gave %d and %d; run kv check",
			fault.ErrCorrupt, snapshot.Nests[0], counts.Cells, counts.Bytes, cells, bytes)
	}
	return nil
}
