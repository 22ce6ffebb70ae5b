package web

import (
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/base/budget"
)

const (
	defaultPageCells = 100
	maxPageCells     = 1000
	// maxPageBytes ends a page of large values early. One cell always fits.
	maxPageBytes = 1 << 20
)

// A listing is one page of cells. Next, if set, is the cursor of the one after.
type listing struct {
	Cells []listedCell `json:"cells"`
	Next  string       `json:"next,omitempty"`
}

type listedCell struct {
	Key         *string    `json:"key,omitempty"`
	KeyBase64   []byte     `json:"key_base64,omitempty"`
	Value       *string    `json:"value,omitempty"`
	ValueBase64 []byte     `json:"value_base64,omitempty"`
	Version     kv.Version `json:"version"`
	Expires     time.Time  `json:"expires,omitzero"`
}

// textOrBytes returns s as text if JSON can carry it unchanged, or else as bytes.
func textOrBytes(s string) (*string, []byte) {
	if utf8.ValidString(s) {
		return &s, nil
	}
	return nil, []byte(s)
}

func (h *handler) list(w http.ResponseWriter, r *request) error {
	reverse, err := r.flag("reverse", false)
	if err != nil {
		return err
	}
	keys, limit, err := r.page(reverse)
	if err != nil {
		return err
	}
	values, err := r.flag("values", true)
	if err != nil {
		return err
	}
	opts := []kv.ScanOption{kv.Limit(limit + 1)} // The extra one starts the next page.
	if !values {
		opts = append(opts, kv.KeysOnly())
	}
	if reverse {
		opts = append(opts, kv.Reverse())
	}
	ctx, cancel := r.call()
	defer cancel()
	reply := beginTransfer(budget.Of(r.db).Replies, w, r)
	defer reply.end()
	if err := reply.hold.Resize(ctx, 2*maxPageBytes); err != nil { // The cells, and their JSON.
		return err
	}
	page, size := listing{Cells: []listedCell{}}, 0
	for cell, err := range r.db.Scan(ctx, keys, opts...) {
		if err != nil {
			return err
		}
		size += len(cell.Key) + len(cell.Value)
		if n := len(page.Cells); n == limit || n > 0 && size > maxPageBytes {
			page.Next = base64.RawURLEncoding.EncodeToString([]byte(cell.Key))
			break
		}
		out := listedCell{Version: cell.Version, Expires: cell.Expires.UTC()}
		out.Key, out.KeyBase64 = textOrBytes(cell.Key)
		if values {
			out.Value, out.ValueBase64 = textOrBytes(string(cell.Value))
		}
		page.Cells = append(page.Cells, out)
	}
	return writeJSON(reply, http.StatusOK, page)
}

// page returns the range that a listing has yet to cover, and how many cells to list at most.
func (r *request) page(reverse bool) (keys kv.Range, limit int, err error) {
	prefix := r.query.Get("prefix")
	if err := checkLength("prefix", prefix); err != nil {
		return keys, 0, err
	}
	keys, limit = kv.Prefix(prefix), defaultPageCells
	if cursor := r.query.Get("cursor"); cursor != "" {
		first, err := base64.RawURLEncoding.DecodeString(cursor)
		switch {
		case err != nil || !strings.HasPrefix(string(first), prefix):
			return keys, 0, invalid("cursor must be the next of an earlier page with the same prefix")
		case reverse:
			keys.End = string(first) + "\x00"
		default:
			keys.Start = string(first)
		}
	}
	if r.query.Has("limit") {
		if limit, err = strconv.Atoi(r.query.Get("limit")); err != nil || limit < 1 || limit > maxPageCells {
			return keys, 0, invalid("limit must be from 1 to %d; follow next for more", maxPageCells)
		}
	}
	return keys, limit, nil
}
