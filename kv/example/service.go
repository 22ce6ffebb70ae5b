package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/pogokv/pogokv/kv"
)

const (
	requestTimeout = 5 * time.Second // Long enough to wait out a failover.
	maxRequest     = 16 << 10
	maxHost        = 255
	pageSize       = 20
)

var validCode = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// A service is the HTTP side of the shortener.
type service struct {
	links   links
	streams context.Context // Event streams end with it.
	log     *slog.Logger
}

func newService(links links, streams context.Context, log *slog.Logger) http.Handler {
	s := &service{links, streams, log}
	mux := http.NewServeMux()
	mux.Handle("POST /links", s.handle(s.create))
	mux.Handle("GET /links", s.handle(s.list))
	mux.Handle("GET /links/{code}", s.handle(s.describe))
	mux.Handle("DELETE /links/{code}", s.handle(s.remove))
	mux.Handle("GET /{code}", s.handle(s.follow))
	mux.HandleFunc("GET /events", s.events)
	return http.NewCrossOriginProtection().Handler(mux)
}

// handle gives a request its deadline, and an error its status.
func (s *service) handle(fn func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		switch err := fn(w, r.WithContext(ctx)); {
		case err == nil:
		case errors.Is(err, kv.ErrNotFound), errors.Is(err, kv.ErrTooLarge):
			http.Error(w, "there is no such link", http.StatusNotFound)
		case errors.Is(err, errTaken):
			http.Error(w, err.Error(), http.StatusConflict)
		case errors.Is(err, kv.ErrUnknownOutcome): // The deadline passed with the write on its way.
			http.Error(w, "it may or may not have been done; look before you try again", http.StatusGatewayTimeout)
		default:
			s.log.Warn("request failed", "err", err)
			http.Error(w, "nothing was changed; try again", http.StatusServiceUnavailable)
		}
	}
}

func (s *service) create(w http.ResponseWriter, r *http.Request) error {
	l, err := readLink(w, r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return nil
	}
	if err := s.links.create(r.Context(), l); err != nil {
		return err
	}
	w.Header().Set("Location", "/"+l.Code)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	_ = json.NewEncoder(w).Encode(l) // The link exists, whether or not the client hears so.
	return nil
}

func readLink(w http.ResponseWriter, r *http.Request) (link, error) {
	var in struct{ URL, Code, TTL string }
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequest))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&in); err != nil {
		return link{}, fmt.Errorf("send JSON with a url, and if you like a code and a ttl: %w", err)
	}
	l := link{Code: cmp.Or(in.Code, strings.ToLower(rand.Text()[:10])), URL: in.URL}
	if u, err := url.Parse(in.URL); err != nil || u.Host == "" || len(u.Host) > maxHost || u.Scheme != "http" && u.Scheme != "https" {
		return link{}, errors.New("the url must begin with http:// or https:// and a host")
	}
	if !validCode.MatchString(l.Code) || l.Code == "links" || l.Code == "events" {
		return link{}, errors.New("a code is 1 to 64 letters, digits, - and _, and is not links or events")
	}
	if in.TTL != "" {
		ttl, err := time.ParseDuration(in.TTL)
		if err != nil || ttl <= 0 {
			return link{}, errors.New("the ttl must be a positive duration, such as 90s or 24h")
		}
		l.Expires = time.Now().Add(ttl)
	}
	return l, nil
}

func (s *service) follow(w http.ResponseWriter, r *http.Request) error {
	l, err := s.links.find(r.Context(), r.PathValue("code"))
	if err != nil {
		return err
	}
	// Not repeated on an error, which could count it twice; nor worth the redirect.
	if err := s.links.click(r.Context(), l.Code); err != nil {
		s.log.Warn("a click may be uncounted", "code", l.Code, "err", err)
	}
	http.Redirect(w, r, l.URL, http.StatusFound)
	return nil
}

func (s *service) list(w http.ResponseWriter, r *http.Request) error {
	host := r.FormValue("host")
	if host == "" || strings.Contains(host, "/") {
		http.Error(w, "name the host whose links you want, as in /links?host=example.com", http.StatusBadRequest)
		return nil
	}
	p, err := s.links.list(r.Context(), host, r.FormValue("next"), pageSize)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(p)
}

func (s *service) describe(w http.ResponseWriter, r *http.Request) error {
	l, clicks, err := s.links.describe(r.Context(), r.PathValue("code"))
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(struct {
		link
		Clicks int64 `json:"clicks"`
	}{l, clicks})
}

func (s *service) remove(w http.ResponseWriter, r *http.Request) error {
	if err := s.links.remove(r.Context(), r.PathValue("code")); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// events streams the watch as server-sent events.
func (s *service) events(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(s.streams, cancel)()
	w.Header().Set("Content-Type", "text/event-stream")
	out := http.NewResponseController(w)
	err := s.links.watch(ctx, func(kind kv.EventKind, l link) error {
		data, err := json.Marshal(l)
		if err != nil {
			return err
		}
		if err := out.SetWriteDeadline(time.Now().Add(requestTimeout)); err != nil {
			return err
		}
		if _, err := fmt.Fprintf(w, "event: %s\ndata: %s\n\n", kind, data); err != nil {
			return err
		}
		return out.Flush()
	})
	if ctx.Err() == nil {
		s.log.Warn("an event stream ended", "err", err)
	}
}
