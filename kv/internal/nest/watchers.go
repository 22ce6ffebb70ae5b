package nest

import (
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// maxWatchers bounds a nest's subscriptions, since each write passes them all.
const maxWatchers = 10_000

// A watcher is told which keys in a range change, and reads them itself.
type watcher struct {
	peer msg.Peer
	id   uint64
	keys cell.Range
	// openings is the count of the list of nests in which it subscribes.
	openings uint64
}

// watchers are a keeper's subscriptions.
type watchers struct {
	nest ident.Nest
	list []watcher
}

// subscribe adds no watcher whose list of nests is older than the count of openings that the nest has logged.
func (ws *watchers) subscribe(c call, openings uint64) {
	w := watcher{c.from, c.Watch, c.Query.Range, c.Openings}
	switch i := slices.IndexFunc(ws.list, func(old watcher) bool { return old.peer == w.peer && old.id == w.id }); {
	case i >= 0:
		ws.list[i].openings = max(ws.list[i].openings, w.openings)
	case w.openings < openings:
	case len(ws.list) >= maxWatchers:
		c.refuse(msg.Busy)
		return
	default:
		ws.list = append(ws.list, w)
	}
	c.replyInOrder(msg.Reply{Openings: openings})
}

// signal tells the watchers of key. One whose connection cannot keep up is dropped, and so
// starts over, rather than hold up a writer.
func (ws *watchers) signal(key string) {
	lagging := false
	for _, w := range ws.list {
		if w.keys.Contains(key) {
			w.peer.Signal(msg.Signal{Nest: ws.nest, Watch: w.id, Key: key})
			lagging = lagging || w.peer.Congested()
		}
	}
	if lagging {
		ws.drop(func(w watcher) bool { return w.peer.Congested() })
	}
}

// drop ends some subscriptions, and tells their watchers.
func (ws *watchers) drop(which func(watcher) bool) {
	ws.list = slices.DeleteFunc(ws.list, func(w watcher) bool {
		drop := which(w)
		if drop {
			w.peer.Signal(msg.Signal{Nest: ws.nest, Watch: w.id})
		}
		return drop
	})
}

// Unsubscribe ends one of a peer's subscriptions, or with an id of zero all.
func (n *Nest) Unsubscribe(peer msg.Peer, id uint64) {
	n.whileServing(func(k *keeper) {
		k.watchers.list = slices.DeleteFunc(k.watchers.list, func(w watcher) bool { return w.peer == peer && (id == 0 || w.id == id) })
	})
}
