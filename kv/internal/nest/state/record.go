package state

import (
	"encoding/binary"
	"fmt"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
	"github.com/pogokv/pogokv/kv/internal/base/ident"
	"github.com/pogokv/pogokv/kv/internal/disk/store"
)

// The spaces of a nest's table.
const (
	// Feeds has the nest's catalog of feeds at the empty key, and a History at each feed's id.
	Feeds store.Space = 'F'
	// Homes has the nest's Home and its count of openings; see HomeRows. It sorts before Records,
	// so whoever reads a whole table knows in time which keys are at home.
	Homes store.Space = 'H'
	// Locks maps a TxnID to the ops that it has prepared, and the nest's counter at that time.
	Locks store.Space = 'L'
	// Commits maps a TxnID that is anchored here to the other nests in it, and its version.
	Commits store.Space = 'R'
	// Records maps a key to its Record.
	Records store.Space = 'c'
	// Deletions maps a bucket of keys, in 2 big-endian bytes, to the version of its last delete.
	Deletions store.Space = 'd'
	// Deadlines has an empty value at 8 big-endian bytes of expiry and a key.
	Deadlines store.Space = 'e'
	// Changes has the events that the nest has recorded for feeds; see orderedLane.
	Changes store.Space = 'f'
	// Guests has an empty value at each key that lives here, away from home.
	Guests store.Space = 'g'
	// Format1Locks is Locks for entries of Format1, and has no counters.
	Format1Locks store.Space = 'l'
	// Metas has the Meta, at the empty key.
	Metas store.Space = 'm'
	// Outcomes maps a client and an index to a page of what its calls came to. The empty
	// key has the nest's time and horizon.
	Outcomes store.Space = 'o'
	// Pins maps the id of a Pin, in 8 big-endian bytes, to the rest of it.
	Pins store.Space = 'p'
	// Saved maps the id of a Pin, the byte 'k' and a key to the Record that the key had when the
	// pin was added. The value is empty if there was none.
	Saved store.Space = 'q'
	// Format1Commits has the commit records that entries of Format1 wrote. They are as in Commits,
	// without the commit's version.
	Format1Commits store.Space = 'r'
	// SpanLocks maps a TxnID to the key ranges that it has locked. If the transaction is a step of
	// a handover of homes, the row also describes that step's batch.
	SpanLocks store.Space = 's'
)

// A Kind is what a nest knows of a key. The numbers are stored.
type Kind byte

// The kinds of record.
const (
	Nothing    Kind = iota
	Live            // The cell lives here.
	Tombstone       // The cell was deleted here, away from home.
	Trail           // This is the key's home, and the cell lives in Record.Nest.
	Unreadable      // Never stored: the record, or its page, is damaged.
)

// A Record is what a nest stores at a key.
type Record struct {
	Kind Kind
	cell.Cell
	Nest ident.Nest

	omitted    int  // Bytes at the end of the value that were left out to save memory.
	unwritable bool // It is Unreadable for damage to its page, which a flush could not rewrite.
}

// Visible returns the cell that a user sees: none, unless the record is live.
func (rec Record) Visible() cell.Cell {
	if rec.Kind != Live {
		return cell.Cell{}
	}
	return rec.Cell
}

// Encode returns the stored form: the kind, and then a trail's nest, or the
// version, the expiry and the value.
func (rec Record) Encode() []byte {
	w := codec.Writer{B: make([]byte, 0, len(rec.Value)+1+2*binary.MaxVarintLen64)}
	w.Byte(byte(rec.Kind))
	if rec.Kind == Trail {
		w.Uint(uint64(rec.Nest))
		return w.B
	}
	w.Uint(rec.Version)
	w.Int(rec.Expires)
	return append(w.B, rec.Value...)
}

// DecodeRecord reads what Encode wrote. The value shares the memory of b.
func DecodeRecord(key string, b []byte) (Record, error) {
	r := codec.Reader{B: b}
	rec := Record{Kind: Kind(r.Byte())}
	switch rec.Kind {
	case Trail:
		rec.Nest = ident.Nest(r.Uint())
	case Live, Tombstone:
		rec.Version, rec.Expires = r.Uint(), r.Int()
		rec.Value = r.B[:len(r.B):len(r.B)]
	default:
		r.Fail()
	}
	if r.Err() != nil {
		return Record{}, fmt.Errorf("%w: the record of key %q is malformed", fault.ErrCorrupt, key)
	}
	return rec, nil
}

// DeadlineKey returns the entry in Deadlines for a cell that expires.
func DeadlineKey(expires int64, key string) string {
	return string(binary.BigEndian.AppendUint64(nil, uint64(expires))) + key
}

// Meta is the part of a nest's state that belongs to no key.
type Meta struct {
	// Counter is at least every version that a key living here has ever had.
	Counter uint64
	// LeasesEnabled is set for good before the first grant or change of configuration.
	// Until then no other node can hold a lease.
	LeasesEnabled bool
	// LeasesMayRemain is false while no keeper can hold or have granted a lease: in a new
	// nest, and from a surrender to the next entry.
	LeasesMayRemain bool
	// Cells and Bytes count the live cells, and their keys and values.
	Cells, Bytes int64
	// Trails counts the cells that are away from this, their home.
	Trails int64
}

// Encode returns the stored form.
func (m Meta) Encode() []byte {
	w := codec.Writer{B: make([]byte, 0, 24)}
	w.Uint(m.Counter)
	w.Bool(m.LeasesEnabled)
	w.Bool(m.LeasesMayRemain)
	w.Int(m.Cells)
	w.Int(m.Bytes)
	w.Int(m.Trails)
	return w.B
}

// DecodeMeta reads what Encode wrote.
func DecodeMeta(b []byte) (Meta, error) {
	r := codec.Reader{B: b}
	m := Meta{Counter: r.Uint(), LeasesEnabled: r.Bool(), LeasesMayRemain: r.Bool(), Cells: r.Int(), Bytes: r.Int(), Trails: r.Int()}
	return m, stored("counters", r.Done())
}

// stored turns a fault in what a nest has stored into damage.
func stored(what string, err error) error {
	if err != nil {
		return fmt.Errorf("%w: a nest's %s: %w", fault.ErrCorrupt, what, err)
	}
	return nil
}
