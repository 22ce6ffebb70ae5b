package nest

import (
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// recentChunks is into how many chunks the recent edits are divided. They go a chunk at a time.
const recentChunks = 16

// recentEdits has the edits of the latest entries that a replica has applied. Followers keep them
// too, so a subscriber can go on with a new keeper from where the old one left off.
type recentEdits struct {
	maxBytes int
	chunks   []editChunk // Oldest first.
	bytes    int
	// The chunks have the edits of all entries after lost, up to latest.
	lost, latest msg.Position
	// sinceOpening says that they have every edit, if the nest opened after the founding.
	sinceOpening bool
}

// An editChunk has whole entries, each as its position and its list of edits.
type editChunk struct {
	codec.Writer
	latest msg.Position
}

// add takes in the next entry.
func (h *recentEdits) add(at msg.Position, edits []cell.Edit) {
	if h.latest == 0 {
		h.lost = at - 1
	}
	if h.latest = at; len(edits) == 0 {
		return
	}
	if len(h.chunks) == 0 || len(h.chunks[len(h.chunks)-1].B) >= h.maxBytes/recentChunks {
		h.chunks = append(h.chunks, editChunk{})
	}
	open := &h.chunks[len(h.chunks)-1]
	before := len(open.B)
	open.Uint(uint64(at))
	codec.WriteList(&open.Writer, edits, (*cell.Edit).Write)
	open.latest, h.bytes = at, h.bytes+len(open.B)-before
	h.limit(h.maxBytes)
}

// limit sets the bound, and drops the oldest edits that pass it.
func (h *recentEdits) limit(maxBytes int) {
	h.maxBytes = maxBytes
	for h.bytes > h.maxBytes {
		h.lost, h.sinceOpening, h.bytes = h.chunks[0].latest, false, h.bytes-len(h.chunks[0].B)
		h.chunks = slices.Delete(h.chunks, 0, 1)
	}
}

// after returns the edits of the entries after a position, or false if some are lost.
func (h *recentEdits) after(from msg.Position) (edits []cell.Edit, complete bool) {
	if from < h.lost && (from != msg.BeforeOpening || !h.sinceOpening) {
		return nil, false
	}
	for _, chunk := range h.chunks {
		for r := (codec.Reader{B: chunk.B}); chunk.latest > from && r.More(); {
			if at, list := msg.Position(r.Uint()), codec.ReadList(&r, (*cell.Edit).Read); at > from {
				edits = append(edits, list...)
			}
		}
	}
	return edits, true
}

// LimitRecentEdits sets how many bytes of its latest edits the replica keeps, in place of Env.RecentEdits.
func (n *Nest) LimitRecentEdits(maxBytes int) {
	n.mu.Lock()
	defer n.unlock()
	n.recent.limit(maxBytes)
}

// RecentEditBytes returns how many bytes of its latest edits the replica has.
func (n *Nest) RecentEditBytes() int {
	n.mu.Lock()
	defer n.unlock()
	return n.recent.bytes
}
