package wal

import (
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
)

// A Replica names one Raft id in one nest. A member that joins a nest again has a new id,
// and so inherits none of its earlier records.
type Replica struct {
	Nest ident.Nest
	ID   uint64
}

// A Record is one atomic change of a replica's Raft state.
type Record struct {
	Replica
	Term, Vote, Commit uint64
	// Whole says that the record needs none before it. Its entries then follow
	// the one at BaseIndex, whose effect the store has synced.
	Whole               bool
	BaseIndex, BaseTerm uint64
	Entries             []*pb.Entry // With consecutive indexes.
}

// States holds what the log says of each replica, as one whole record.
type States map[Replica]*Record

func (rec *Record) write(w *codec.Writer) {
	for _, v := range [...]uint64{uint64(rec.Nest), rec.ID, rec.Term, rec.Vote, rec.Commit} {
		w.Uint(v)
	}
	w.Bool(rec.Whole)
	if rec.Whole {
		w.Uint(rec.BaseIndex)
		w.Uint(rec.BaseTerm)
	}
	WriteEntries(w, rec.Entries)
}

func readRecord(r *codec.Reader) Record {
	nest := r.Uint()
	if nest > uint64(ident.Registry) {
		r.Fail()
	}
	rec := Record{Replica: Replica{ident.Nest(nest), r.Uint()}, Term: r.Uint(), Vote: r.Uint(), Commit: r.Uint(), Whole: r.Bool()}
	if rec.Whole {
		rec.BaseIndex, rec.BaseTerm = r.Uint(), r.Uint()
	}
	rec.Entries = ReadEntries(r)
	return rec
}

// replay adds the records of one batch.
func (s States) replay(body []byte) error {
	r := codec.Reader{B: body}
	for r.More() {
		rec := readRecord(&r)
		state, entries := s[rec.Replica], rec.Entries
		if rec.Whole {
			state = &Record{Replica: rec.Replica, Whole: true, BaseIndex: rec.BaseIndex, BaseTerm: rec.BaseTerm}
			s[rec.Replica] = state
		}
		if state == nil {
			continue
		}
		state.Term, state.Vote, state.Commit = rec.Term, rec.Vote, rec.Commit
		if len(entries) == 0 {
			continue
		}
		first := entries[0].GetIndex()
		if first <= state.BaseIndex || first-state.BaseIndex-1 > uint64(len(state.Entries)) {
			return codec.ErrMalformed
		}
		state.Entries = append(state.Entries[:first-state.BaseIndex-1], entries...)
	}
	return r.Err()
}

// WriteEntries appends entries, whose indexes must be consecutive.
func WriteEntries(w *codec.Writer, entries []*pb.Entry) {
	w.Len(len(entries))
	if len(entries) > 0 {
		w.Uint(entries[0].GetIndex())
	}
	for _, e := range entries {
		w.Uint(e.GetTerm())
		w.Byte(byte(e.GetType()))
		w.Bytes(e.GetData())
	}
}

// ReadEntries reads what WriteEntries wrote. Their data shares r's memory.
func ReadEntries(r *codec.Reader) []*pb.Entry {
	n := r.Len()
	if n == 0 {
		return nil
	}
	first := r.Uint()
	var entries []*pb.Entry
	for i := 0; i < n && r.Err() == nil; i++ {
		term, kind := r.Uint(), pb.EntryType(r.Byte())
		if kind != pb.EntryNormal && kind != pb.EntryConfChangeV2 {
			r.Fail()
		}
		entries = AppendEntry(entries, first+uint64(i), term, kind, r.Bytes())
	}
	return entries
}

// AppendEntry appends a new entry. One allocation holds that, the scalars that it
// points to, and the list if this is its first.
func AppendEntry(entries []*pb.Entry, index, term uint64, kind pb.EntryType, data []byte) []*pb.Entry {
	e := &struct {
		pb.Entry
		index, term uint64
		kind        pb.EntryType
		list        [1]*pb.Entry
	}{index: index, term: term, kind: kind}
	e.Index, e.Term, e.Type = &e.index, &e.term, &e.kind
	if len(data) > 0 {
		e.Data = data
	}
	if entries == nil {
		entries = e.list[:0]
	}
	return append(entries, &e.Entry)
}
