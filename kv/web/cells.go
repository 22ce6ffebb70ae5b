package web

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/internal/base/budget"
)

func (h *handler) get(w http.ResponseWriter, r *request) error {
	cond, err := parseCondition(r.Header)
	if err != nil {
		return err
	}
	quorum, err := r.flag("quorum", false)
	if err != nil {
		return err
	}
	var opts []kv.ReadOption
	if quorum {
		opts = append(opts, kv.Quorum())
	}
	ctx, cancel := r.call()
	defer cancel()
	reply := beginTransfer(budget.Of(r.db).Replies, w, r)
	defer reply.end()
	cells, err := r.db.GetMany(budget.ChargeReads(ctx, reply.hold), []string{r.key}, opts...)
	if err != nil {
		return err
	}
	cell := cells[0]
	if cell.Version == 0 {
		return kv.ErrNotFound
	}
	if !cond.matches(cell.Version) {
		return kv.ErrConditionFailed
	}
	w.Header().Set("ETag", etag(cell.Version))
	if !cell.Expires.IsZero() {
		w.Header().Set("Pogokv-Expires", cell.Expires.UTC().Format(time.RFC3339Nano))
	}
	if cond.noneMatch.has(cell.Version) {
		w.WriteHeader(http.StatusNotModified)
		return nil
	}
	// A value that holds HTML must not become a page of this origin.
	w.Header().Set("Content-Disposition", "attachment")
	writeBody(reply, http.StatusOK, "application/octet-stream", cell.Value)
	return nil
}

func (h *handler) put(w http.ResponseWriter, r *request) error {
	cond, err := parseCondition(r.Header)
	if err != nil {
		return err
	}
	expiry, err := r.expiry()
	if err != nil {
		return err
	}
	if err := r.checkBody(); err != nil {
		return err
	}
	upload := beginTransfer(budget.Of(r.db).Requests, w, r)
	defer upload.end()
	waiting, stopWaiting := r.call()
	defer stopWaiting()
	value, err := upload.readValue(waiting, r.ContentLength)
	switch _, over := errors.AsType[*http.MaxBytesError](err); {
	case over:
		return valueTooLarge()
	case errors.Is(err, kv.ErrUnavailable):
		if r.Header.Get("Expect") == "" {
			_, _ = io.Copy(io.Discard, upload) // Or the client would see a broken connection in place of the refusal.
		}
		return err
	case err != nil:
		return invalid("the value did not arrive whole (%v), and nothing was written", err)
	}

	ctx, cancel := r.call()
	defer cancel()
	var version kv.Version
	err = cond.apply(ctx, r.db, r.key, func(opts ...kv.WriteOption) (err error) {
		version, err = r.db.Put(ctx, r.key, value, append(opts, expiry...)...)
		return err
	})
	if err != nil {
		return err
	}
	w.Header().Set("ETag", etag(version))
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (h *handler) delete(w http.ResponseWriter, r *request) error {
	cond, err := parseCondition(r.Header)
	if err != nil {
		return err
	}
	ctx, cancel := r.call()
	defer cancel()
	err = cond.apply(ctx, r.db, r.key, func(opts ...kv.WriteOption) error {
		return r.db.Delete(ctx, r.key, opts...)
	})
	if err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// checkBody refuses, before reading it, a body that cannot be stored as it is.
func (r *request) checkBody() error {
	if r.ContentLength > kv.MaxValueBytes {
		return valueTooLarge()
	}
	if r.Header.Get("Content-Range") != "" {
		return invalid("a PUT replaces the whole value, so it takes no Content-Range")
	}
	if coding := strings.Join(r.Header.Values("Content-Encoding"), ","); coding != "" && !strings.EqualFold(coding, "identity") {
		return &httpError{http.StatusUnsupportedMediaType, "invalid",
			"values are stored as they are sent; leave out Content-Encoding"}
	}
	return nil
}

func valueTooLarge() error {
	return fmt.Errorf("%w: the value is past the limit of %d bytes (8 MiB)", kv.ErrTooLarge, kv.MaxValueBytes)
}

// expiry returns the option that the ttl or expires parameter asks for, if any.
func (r *request) expiry() ([]kv.WriteOption, error) {
	ttl, expires := r.query.Get("ttl"), r.query.Get("expires")
	switch {
	case r.query.Has("ttl") && r.query.Has("expires"):
		return nil, invalid("give ttl or expires, not both")
	case ttl == "keep":
		return []kv.WriteOption{kv.KeepTTL()}, nil
	case r.query.Has("ttl"):
		d, err := parseDuration(ttl)
		if err != nil {
			return nil, invalid("ttl is %.40q, and must be seconds above zero, a duration such as 90s or 24h, or keep", ttl)
		}
		return []kv.WriteOption{kv.TTL(d)}, nil
	case r.query.Has("expires"):
		// The + of a zone offset that was not escaped arrives as a space.
		at, err := time.Parse(time.RFC3339, strings.ReplaceAll(expires, " ", "+"))
		if err != nil {
			return nil, invalid("expires is %.40q, and must be a time such as 2030-01-02T15:04:05Z", expires)
		}
		return []kv.WriteOption{kv.ExpiresAt(at)}, nil
	}
	return nil, nil
}
