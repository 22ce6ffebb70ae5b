package replica

import (
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/wal"
)

// A body is messageVersion and then any number of messages:
//
//	type (one byte), nest, sender's incarnation, recipient's incarnation,
//	term, log term, index, commit, reject (one byte), reject hint,
//	context, entries
//
// The connection says which nodes these are. Raft leaves two fields of a
// heartbeat unused: in Index the leader says after which entry it keeps its log
// for slow followers, and in LogTerm how far it has really committed. In the
// same fields of its answer, a follower says how many ticks it has waited for its
// log, and for its store.
const messageVersion = 1

// Messages of our own, which Raft never sees.
const (
	// msgAbsent answers a heartbeat for a replica that awaits its first snapshot.
	msgAbsent pb.MessageType = 64 + iota
	// msgApplied says that the sender has applied the entry (Index, LogTerm),
	// and with it the configuration whose version is in Commit.
	msgApplied
	// msgRemoved is a msgApplied from a removed replica, which asks for one in return.
	msgRemoved
)

// isPeerMessage reports whether messages of a type go between nodes. Proposals and
// reads are never forwarded, and snapshots have streams of their own.
func isPeerMessage(t pb.MessageType) bool {
	switch t {
	case pb.MsgApp, pb.MsgAppResp, pb.MsgHeartbeat, pb.MsgHeartbeatResp, pb.MsgPreVote, pb.MsgPreVoteResp,
		pb.MsgVote, pb.MsgVoteResp, pb.MsgTimeoutNow, msgAbsent, msgApplied, msgRemoved:
		return true
	}
	return false
}

// A message is Raft's, for one nest, in a form that needs no allocation.
type message struct {
	nest                                         ident.Nest
	kind                                         pb.MessageType
	reject                                       bool
	from, to, term, logTerm, index, commit, hint uint64
	context                                      []byte
	entries                                      []*pb.Entry
}

func fromRaft(nest ident.Nest, m *pb.Message) message {
	return message{
		nest: nest, kind: m.GetType(), reject: m.GetReject(), from: m.GetFrom(), to: m.GetTo(), term: m.GetTerm(),
		logTerm: m.GetLogTerm(), index: m.GetIndex(), commit: m.GetCommit(), hint: m.GetRejectHint(),
		context: m.GetContext(), entries: m.GetEntries(),
	}
}

// toRaft returns a copy, since Raft's answers point into their questions.
func (m *message) toRaft() *pb.Message {
	c := &struct {
		message
		raft pb.Message
	}{message: *m}
	r := &c.raft
	r.Type, r.From, r.To, r.Term, r.LogTerm = &c.kind, &c.from, &c.to, &c.term, &c.logTerm
	r.Index, r.Commit, r.Reject, r.RejectHint = &c.index, &c.commit, &c.reject, &c.hint
	r.Context, r.Entries = c.context, c.entries
	return r
}

func (m *message) write(w *codec.Writer) {
	if len(w.B) == 0 {
		w.Byte(messageVersion)
	}
	w.Byte(byte(m.kind))
	for _, v := range [...]uint64{
		uint64(m.nest), ID(m.from).incarnation(), ID(m.to).incarnation(), m.term, m.logTerm, m.index, m.commit,
	} {
		w.Uint(v)
	}
	w.Bool(m.reject)
	w.Uint(m.hint)
	w.Bytes(m.context)
	wal.WriteEntries(w, m.entries)
}

// readMessages decodes a body. The messages share its memory.
func readMessages(into []message, from, to ident.Node, body []byte) ([]message, error) {
	r := codec.Reader{B: body}
	if r.Byte() != messageVersion {
		r.Fail()
	}
	for r.More() {
		m := message{
			kind: pb.MessageType(r.Byte()), nest: readNest(&r), from: uint64(readID(&r, from)), to: uint64(readID(&r, to)),
			term: r.Uint(), logTerm: r.Uint(), index: r.Uint(), commit: r.Uint(), reject: r.Bool(), hint: r.Uint(),
			context: r.Bytes(), entries: wal.ReadEntries(&r),
		}
		if !m.valid() {
			r.Fail()
		}
		into = append(into, m)
	}
	return into, r.Err()
}

// valid refuses the shapes that Raft would take for local, or panic on.
func (m *message) valid() bool {
	const readCounterSize = 8
	switch {
	case !isPeerMessage(m.kind), m.term == 0:
		return false
	case len(m.entries) > 0:
		return m.kind == pb.MsgApp && m.entries[0].GetIndex() == m.index+1
	case m.kind == pb.MsgHeartbeat, m.kind == pb.MsgHeartbeatResp:
		return len(m.context) == 0 || len(m.context) == readCounterSize
	}
	return true
}

func readNest(r *codec.Reader) ident.Nest {
	nest := r.Uint()
	if nest > uint64(ident.Registry) {
		r.Fail()
	}
	return ident.Nest(nest)
}

func readID(r *codec.Reader, n ident.Node) ID {
	incarnation := r.Uint()
	if incarnation > maxIncarnation {
		r.Fail()
	}
	return makeID(n, incarnation&maxIncarnation)
}
