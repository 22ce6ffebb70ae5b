package feed

import (
	"fmt"

	"github.com/pogokv/pogokv/kv/internal/base/change"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

// FromState is the cursor that asks for the present state first.
const FromState = "state"

// A position lies after all the events of one version, in one feed of one cluster.
type position struct{ cluster, feed, version uint64 }

const cursorLayout = "%x-%d-%d"

func (p position) cursor() string { return fmt.Sprintf(cursorLayout, p.cluster, p.feed, p.version) }

func parseCursor(cursor string) (p position, err error) {
	if _, err = fmt.Sscanf(cursor, cursorLayout, &p.cluster, &p.feed, &p.version); err != nil || p.cursor() != cursor {
		return p, fmt.Errorf("%w: %.80q is not a cursor of a feed", fault.ErrInvalid, cursor)
	}
	return p, nil
}

// resume returns the version of a cursor, if its reader can go on in the feed whose latest position is head.
func resume(cursor string, head position) (uint64, error) {
	p, err := parseCursor(cursor)
	switch {
	case err != nil:
		return 0, err
	case p.cluster != head.cluster:
		return 0, fmt.Errorf("%w: the cursor is of another cluster, or from before a restore or a recovery", fault.ErrFeedGone)
	case p.feed != head.feed:
		return 0, fmt.Errorf("%w: the cursor is of another feed, or of one that was deleted", fault.ErrFeedGone)
	case p.version > head.version:
		return 0, fmt.Errorf("%w: the cursor is ahead of the cluster, which may run on an earlier copy of its data", fault.ErrFeedGone)
	}
	return p.version, nil
}

// A Commit is all the events of one version, or a part of the state.
type Commit struct {
	Version uint64
	Events  []change.Event
	Cursor  string
}

func (c *Commit) write(w *codec.Writer) {
	w.Uint(c.Version)
	codec.WriteList(w, c.Events, (*change.Event).Write)
	w.Text(c.Cursor)
}

func (c *Commit) read(r *codec.Reader) {
	*c = Commit{Version: r.Uint(), Events: codec.ReadList(r, (*change.Event).Read), Cursor: r.Text()}
}
