package state

import "github.com/pogokv/pogokv/kv/internal/base/codec"

// A Format says how a log entry is laid out and what it means. An entry keeps the meaning of
// its format for good, or replicas that apply it at different times would differ.
//
//	format 1   the keeper's wall time, and then commands
//	later      formatMark, the format, the keeper's wall time, and then commands
//
// Format1 is only read, from the logs of earlier releases. In it each change adds one to the
// nest's counter, so a commit has no single version. It has no users' locks and no absence marks.
type Format uint64

// The formats.
const (
	Format1 Format = iota + 1
	Format2

	// CurrentFormat is that of new entries, and of commands on the network.
	CurrentFormat = Format2
)

// formatMark stands where format 1 has its time, as a varint. No keeper's clock said this.
const formatMark = -1

// BeginEntry writes the start of a log entry. Its commands follow.
func BeginEntry(w *codec.Writer, wall int64) {
	w.Int(formatMark)
	w.Uint(uint64(CurrentFormat))
	w.Int(wall)
}

func readEntryStart(r *codec.Reader) (format Format, wall int64) {
	if wall = r.Int(); wall != formatMark {
		return Format1, wall
	}
	if format = Format(r.Uint()); format <= Format1 || format > CurrentFormat {
		r.Fail()
	}
	return format, r.Int()
}
