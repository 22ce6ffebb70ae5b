package cell

import "github.com/pogokv/pogokv/kv/internal/base/codec"

// An Edit is a put, a delete or an expiry, as watches hear of it. A move is none.
type Edit struct {
	Key string
	// Before and After are the key's versions, or zero where it is absent.
	Before, After uint64
}

// Write appends the edit.
func (e *Edit) Write(w *codec.Writer) {
	w.Text(e.Key)
	w.Uint(e.Before)
	w.Uint(e.After)
}

// Read reads an edit.
func (e *Edit) Read(r *codec.Reader) { *e = Edit{Key: r.Text(), Before: r.Uint(), After: r.Uint()} }
