package node

import (
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/nest/state"
	"github.com/pogokv/pogokv/kv/internal/rpc/front"
)

func TestALiftedPinIsACutInVersions(t *testing.T) {
	t.Parallel()
	r := newMember(t, nil)
	const ahead = 1 << 52
	r.step(1, state.Command{Step: state.Lift, Version: ahead})
	pinned, err := r.Pin(r.ctx, cell.Range{}, true)
	must(t, err)
	for nest := range ident.Nest(nestCount) {
		if counter := r.Nest(nest).Meta().Counter; pinned.Counter != ahead || counter != ahead {
			t.Errorf("the cut is at %d, and the counter of nest %d at %d", pinned.Counter, nest, counter)
		}
	}
	r.write(put("later", "v"))
	must(t, front.Pages(r.ctx, r, cell.Query{Step: cell.ScanNext, Snapshot: pinned.Snapshot}, func(items []cell.Item) bool {
		if len(items) > 0 {
			t.Errorf("the snapshot has %+v", items)
		}
		return true
	}))
}
