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
}

// watchers are a keeper's subscriptions.
type watchers struct {
	nest ident.Nest
	list []watcher
}

func (ws *watchers) subscribe(c call) {
	w := watcher{c.from, c.Watch, c.Query.Range}
	switch {
	case slices.Contains(ws.list, w):
	case len(ws.list) >= maxWatchers:
		c.refuse(msg.Busy)
		return
	default:
		ws.list = append(ws.list, w)
	}
	c.replyInOrder(msg.Reply{})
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
