package registry

import (
	"errors"
	"slices"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

func TestNestsOpenOnlyAtTheFloorAndHandOverOnlyWhatIsTheirs(t *testing.T) {
	makeNest := func(n ident.Nest, on ident.Node) Command {
		return Command{Op: OpMakeNest, Nest: n, Member: Member{ID: on}}
	}
	open := func(n ident.Nest, voters ...ident.Node) Command {
		return Command{Op: OpOpenNest, Nest: n, Voters: voters}
	}
	handover := func(op Op, number uint64, from, to ident.Nest) Command {
		return Command{Op: op, Handover: ident.Handover{Number: number, Hashes: ident.Interval{End: 100}, From: from, To: to}}
	}
	const changes, ignored, refused = "changes", "is ignored", "is refused"
	r := sample().WithFounded(1) // Its floor is 2, and member 3 is leaving.
	for i, step := range []struct {
		cmd  Command
		want string
	}{
		{makeNest(2, 1), refused},
		{makeNest(1, 3), refused},
		{makeNest(1, 1), changes},
		{makeNest(1, 2), ignored},
		{makeNest(2, 2), changes},
		{makeNest(3, 2), changes},
		{open(1, 1), refused},
		{open(1, 1, 3), refused},
		{open(1, 1, 9), refused},
		{handover(OpBeginHandover, 1, 0, 1), refused},
		{open(3, 1, 2), changes},
		{open(1, 1, 2), changes},
		{open(1, 1, 2), ignored},
		{Command{Op: OpAbandonNest, Nest: 1}, ignored},
		{Command{Op: OpAbandonNest, Nest: 2}, changes},
		{open(2, 1, 2), ignored},
		{makeNest(2, 1), ignored},
		{handover(OpBeginHandover, 1, 1, 3), refused},
		{handover(OpBeginHandover, 1, 0, 1), changes},
		{handover(OpBeginHandover, 1, 0, 1), ignored},
		{handover(OpBeginHandover, 2, 0, 3), refused},
		{handover(OpEndHandover, 1, 0, 1), changes},
		{handover(OpBeginHandover, 2, 1, 0), changes},
		{handover(OpEndHandover, 1, 0, 1), ignored},
		{handover(OpEndHandover, 2, 1, 0), changes},
		{handover(OpBeginHandover, 1, 0, 1), refused},
	} {
		next, err := r.Apply(step.cmd)
		got := ignored
		if errors.Is(err, fault.ErrInvalid) {
			got = refused
		} else if next != r {
			got = changes
		}
		if r = next; got != step.want || !r.Nests.Homes.Complete() {
			t.Fatalf("step %d, %+v, %s and leaves %+v", i, step.cmd, got, r.Nests)
		}
	}
	want := []Nest{{State: Open}, {State: Open, Opening: 2}, {State: Abandoned}, {State: Open, Opening: 1}}
	if !slices.Equal(r.Nests.List, want) || r.Nests.Openings != 2 {
		t.Errorf("the nests are %+v", r.Nests)
	}
}
