package cluster

import (
	"encoding/binary"
	"hash/fnv"
	"maps"
	"slices"

	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/wire"
)

// A digest sums up what a node knows. A member that is sent one answers with each
// part in which its own differs.
type digest struct {
	Roster       uint64
	Incarnations uint64 `json:",omitempty"`
	Reports      uint64 `json:",omitempty"`
}

func digestOf(rosterVersion uint64, incarnations map[ident.Node]incarnation, reports []groupReport) digest {
	var starts, groups []byte
	for _, id := range slices.Sorted(maps.Keys(incarnations)) {
		starts = appendUints(starts, uint64(id), incarnations[id].Boot)
	}
	for _, r := range reports {
		groups = appendUints(groups, uint64(r.Nest), r.Term, uint64(r.Keeper), uint64(r.keeper()), r.Config.Version, uint64(len(r.Config.Voters)))
	}
	return digest{Roster: rosterVersion, Incarnations: hashOf(starts), Reports: hashOf(groups)}
}

func appendUints(b []byte, values ...uint64) []byte {
	for _, v := range values {
		b = binary.AppendUvarint(b, v)
	}
	return b
}

func hashOf(b []byte) uint64 {
	h := fnv.New64a()
	h.Write(b)
	return h.Sum64()
}

// compareLocked sends this node's digest to one member, picked at random among peers.
func (g *gossiper) compareLocked(peers map[ident.Node]peer) {
	ids := slices.DeleteFunc(slices.Sorted(maps.Keys(peers)), ident.Node.IsVisitor)
	if len(ids) == 0 {
		return
	}
	incarnations := g.members.incarnations()
	own := digestOf(g.members.roster().Version, incarnations, g.groups.snapshot())
	_ = peers[ids[g.random.IntN(len(ids))]].conn.Send(kindDigest, encode(own)) // The next tick tries again.
}

// receiveDigest takes in a peer's digest, on the connection's reader.
func (g *gossiper) receiveDigest(conn *wire.Conn, body []byte) {
	var d digest
	if decode(body, &d) != nil {
		_ = conn.Close()
		return
	}
	g.peers.noteDigest(conn, &d)
	g.wakeup.wake()
}
