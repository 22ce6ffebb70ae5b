package nest

import (
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// A watcher is told which keys in a range change, and reads them itself.
type watcher struct {
	peer msg.Peer
	id   uint64
	keys cell.Range
}

// maxWatchers bounds a nest's subscriptions, since each write passes them all.
const maxWatchers = 10_000

func (k *keeper) subscribe(c call) {
	w := watcher{c.from, c.Watch, c.Query.Range}
	switch {
	case slices.Contains(k.watchers, w):
	case len(k.watchers) >= maxWatchers:
		c.reply(msg.Reply{Outcome: msg.Busy})
		return
	default:
		k.watchers = append(k.watchers, w)
	}
	c.reply(msg.Reply{})
}

// signal tells the watchers of key. One whose connection cannot keep up is
// dropped, and so starts over, rather than hold up a writer.
func (k *keeper) signal(key string) {
	lagging := false
	for _, w := range k.watchers {
		if w.keys.Contains(key) {
			w.peer.Signal(msg.Signal{Nest: k.id, Watch: w.id, Key: key})
			lagging = lagging || w.peer.Congested()
		}
	}
	if lagging {
		k.dropWatchers(func(w watcher) bool { return w.peer.Congested() })
	}
}

func (k *keeper) dropWatchers(which func(watcher) bool) {
	k.watchers = slices.DeleteFunc(k.watchers, func(w watcher) bool {
		drop := which(w)
		if drop {
			w.peer.Signal(msg.Signal{Nest: k.id, Watch: w.id})
		}
		return drop
	})
}

// Unsubscribe ends one of a peer's subscriptions, or with an id of zero all.
func (n *Nest) Unsubscribe(peer msg.Peer, id uint64) {
	n.withKeeper(func(k *keeper) {
		k.watchers = slices.DeleteFunc(k.watchers, func(w watcher) bool { return w.peer == peer && (id == 0 || w.id == id) })
	})
}
