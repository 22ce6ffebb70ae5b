package nest

import (
	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/cell/rangeindex"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/rpc/msg"
)

// A subscriber is a node that is told of the edits in the ranges of its watches.
type subscriber struct {
	peer   msg.Peer
	id     uint64 // The node's number for the subscription.
	serial uint64 // The keeper's, under which the ranges are in the index.
	ranges map[cell.Range]struct{}

	started  bool
	position msg.Position // As of its latest signal.
	edits    []cell.Edit  // For its next signal.
}

// watchers are a keeper's subscribers.
type watchers struct {
	nest   ident.Nest
	recent *recentEdits
	byPeer map[msg.Peer]*subscriber
	index  rangeindex.Index[*subscriber]
	serial uint64
}

// update serves a Subscribe.
func (ws *watchers) update(c incoming, openings uint64) {
	u, sub := c.Subscription, ws.byPeer[c.from]
	if u.New && (sub == nil || sub.id < u.ID) {
		ws.remove(sub)
		ws.serial++
		sub = &subscriber{peer: c.from, id: u.ID, serial: ws.serial, ranges: map[cell.Range]struct{}{}}
		ws.byPeer[c.from] = sub
	}
	if sub == nil || sub.id != u.ID {
		c.replyWithOutcome(msg.Refused)
		return
	}
	for _, keys := range u.Remove {
		delete(sub.ranges, keys)
		ws.index.Remove(keys, sub.serial)
	}
	for _, keys := range u.Add {
		if _, has := sub.ranges[keys]; !has {
			sub.ranges[keys] = struct{}{}
			ws.index.Add(keys, sub.serial, sub)
		}
	}
	if u.Start {
		ws.start(sub, u.From)
	}
	c.replyInOrder(msg.Reply{Openings: openings})
}

// start sends a subscriber what it has missed since a position.
func (ws *watchers) start(sub *subscriber, from msg.Position) {
	sub.started = true
	missed, complete := ws.recent.after(from)
	if !complete {
		ws.send(sub, msg.Gap)
		return
	}
	ws.distribute(missed, func(other *subscriber) bool { return other == sub })
	ws.send(sub, msg.Progress)
}

// signal tells the subscribers of the edits of the latest entry.
func (ws *watchers) signal(edits []cell.Edit) {
	if len(ws.byPeer) == 0 {
		return
	}
	for _, sub := range ws.distribute(edits, func(sub *subscriber) bool { return sub.started }) {
		ws.send(sub, msg.Progress)
	}
}

// distribute adds each edit to the next signal of the wanted subscribers that watch its key, and returns those.
func (ws *watchers) distribute(edits []cell.Edit, wanted func(*subscriber) bool) (concerned []*subscriber) {
	for _, edit := range edits {
		ws.index.Containing(edit.Key, func(sub *subscriber) {
			switch last := len(sub.edits) - 1; {
			case !wanted(sub):
			case last < 0:
				sub.edits, concerned = append(sub.edits, edit), append(concerned, sub)
			case sub.edits[last] != edit: // The subscriber's ranges may overlap.
				sub.edits = append(sub.edits, edit)
			}
		})
	}
	return concerned
}

// send brings a subscriber to the latest position. One whose connection cannot keep up is
// dropped, and starts again later, so that it holds up no writer.
func (ws *watchers) send(sub *subscriber, kind msg.SignalKind) {
	signal := msg.Signal{Kind: msg.Ended, Nest: ws.nest, ID: sub.id}
	if sub.peer.Congested() {
		ws.remove(sub)
	} else {
		signal.Kind, signal.Position, signal.Edits = kind, ws.recent.latest, sub.edits
		sub.position, sub.edits = signal.Position, nil
	}
	sub.peer.Signal(signal)
}

// reportProgress keeps the positions of subscribers with quiet ranges among the recent edits.
func (ws *watchers) reportProgress() {
	for _, sub := range ws.byPeer {
		if sub.started && sub.position < ws.recent.latest {
			ws.send(sub, msg.Progress)
		}
	}
}

// endAll sends the subscribers on to the next keeper.
func (ws *watchers) endAll() {
	ws.reportProgress()
	for _, sub := range ws.byPeer {
		sub.peer.Signal(msg.Signal{Kind: msg.Ended, Nest: ws.nest, ID: sub.id})
	}
	clear(ws.byPeer)
	ws.index = rangeindex.Index[*subscriber]{}
}

// remove does nothing if sub is nil.
func (ws *watchers) remove(sub *subscriber) {
	if sub == nil {
		return
	}
	delete(ws.byPeer, sub.peer)
	for keys := range sub.ranges {
		ws.index.Remove(keys, sub.serial)
	}
}

// Unsubscribe ends a peer's subscription, if it has this id or the id is zero.
func (n *Nest) Unsubscribe(peer msg.Peer, id uint64) {
	n.whileServing(func(k *keeper) {
		if sub := k.watchers.byPeer[peer]; sub != nil && (id == 0 || sub.id == id) {
			k.watchers.remove(sub)
		}
	})
}
