package web

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pogokv/pogokv/kv"
)

const (
	defaultCallTimeout = 10 * time.Second
	maxCallTimeout     = 30 * time.Second

	// dataPolicy keeps a response inert even if a browser were to render it.
	dataPolicy = "default-src 'none'; frame-ancestors 'none'; sandbox"
)

// A handler routes requests. It does so itself because http.ServeMux cleans
// paths, and "a//b" and "a/b" are different keys.
type handler struct {
	db          *kv.DB        // May be read only once attached is closed.
	attached    chan struct{} // Closed when the node has opened.
	credentials credentials
	// checkAddress refuses a request that came to an unprotected address. It is nil if
	// the listener was checked instead.
	checkAddress func(*http.Request) error

	log     *slog.Logger
	hosts   hostRule
	routes  map[string]route
	metrics *metrics

	ready, strictReady probeCache
}

// A route is a path and what it answers to.
type route struct {
	public      bool // It tells nothing of the data, so it needs no token.
	needsSecret bool // No token is enough.
	keyed       bool // A key follows the path.
	needsDB     bool // A request waits until the node has opened.
	// monitoring routes are answered even past the limit on connections, since a
	// failed liveness probe would get a working node killed.
	monitoring bool
	methods    map[string]action
}

// An action answers one method of a route. An error from run is sent as the
// response, so run returns one only if it has written nothing.
type action struct {
	run    func(http.ResponseWriter, *request) error
	params []string // The query parameters that it knows, besides timeout.
}

// A request is an HTTP request with its key and query decoded.
type request struct {
	*http.Request
	db      *kv.DB // The node, limited to the request's token. Nil while it is opening.
	key     string
	query   url.Values
	timeout time.Duration
}

func newHandler(node backend, o Options) *handler {
	h := &handler{
		db:          node.db,
		attached:    make(chan struct{}),
		credentials: node.credentials,
		log:         cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		hosts:       newHostRule(node.advertised, o.Insecure),
		metrics:     newMetrics(),
	}
	if h.db != nil {
		close(h.attached)
	}
	get := func(run func(http.ResponseWriter, *request) error, params ...string) map[string]action {
		return map[string]action{http.MethodGet: {run, params}}
	}
	h.routes = map[string]route{
		"/v1/kv/": {needsDB: true, keyed: true, methods: map[string]action{
			http.MethodGet:    {h.get, []string{"key", "quorum"}},
			http.MethodPut:    {h.put, []string{"key", "ttl", "expires"}},
			http.MethodDelete: {h.delete, []string{"key"}},
		}},
		"/v1/kv":     {needsDB: true, methods: get(h.list, "prefix", "cursor", "limit", "values", "reverse")},
		"/v1/feeds/": {needsDB: true, keyed: true, methods: get(h.feed, "after", "state")},
		"/v1/where/": {needsDB: true, keyed: true, methods: get(h.where, "key")},
		"/v1/where":  {needsDB: true, keyed: true, methods: get(h.where, "key")},
		"/v1/status": {needsDB: true, methods: get(h.status)},
		"/metrics":   {monitoring: true, methods: get(h.serveMetrics)},
		"/healthz":   {public: true, monitoring: true, methods: get(h.healthz)},
		"/readyz":    {public: true, methods: get(h.readyz)},
		"/":          {public: true, methods: get(servePage)},
		"/page/":     {public: true, keyed: true, methods: get(servePage)},

		"/debug/pprof/": {needsSecret: true, needsDB: true, keyed: true, methods: get(serveProfile, "seconds", "debug")},
	}
	return h
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("Content-Security-Policy", dataPolicy)
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("X-Content-Type-Options", "nosniff")
	if err := h.dispatch(w, r); err != nil {
		h.fail(w, r, err)
	}
}

func (h *handler) dispatch(w http.ResponseWriter, r *http.Request) error {
	rt, key, found := h.find("/" + strings.TrimPrefix(r.URL.Path, "/")) // A stripped prefix may have taken the slash.
	if err := checkConnectionLimit(w, r); err != nil && !rt.monitoring {
		return err
	}
	if !found {
		return &httpError{http.StatusNotFound, "no_such_path", "there is no such path; keys are at /v1/kv/KEY"}
	}
	method := r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	act, allowed := rt.methods[method]
	if !allowed {
		w.Header().Set("Allow", rt.allow())
		return &httpError{http.StatusMethodNotAllowed, "bad_method", "this path takes only " + rt.allow()}
	}
	req := &request{Request: r, key: key, timeout: defaultCallTimeout}
	if !rt.public {
		if err := h.admit(w, req, rt); err != nil {
			return err
		}
		if err := req.parseQuery(act.params); err != nil {
			return err
		}
	}
	if rt.needsDB && req.db == nil {
		if err := h.awaitDB(req); err != nil {
			return err
		}
		// Only the open node knows the named tokens, which are revoked, and the present secret.
		if err := h.admit(w, req, rt); err != nil {
			return err
		}
	}
	return act.run(w, req)
}

// find returns the route of a decoded path, and the key in it.
func (h *handler) find(path string) (rt route, key string, found bool) {
	if rt, found = h.routes[path]; found {
		return rt, "", true
	}
	for prefix, rt := range h.routes {
		if key, found = strings.CutPrefix(path, prefix); found && rt.keyed && strings.HasSuffix(prefix, "/") {
			return rt, key, true
		}
	}
	return route{}, "", false
}

func (rt route) allow() string {
	methods := []string{http.MethodHead}
	for method := range rt.methods {
		methods = append(methods, method)
	}
	slices.Sort(methods)
	return strings.Join(methods, ", ")
}

// parseQuery refuses parameters that it does not know. A misspelt ttl would
// otherwise store a value for ever, and a "?" in a key would cut it short.
func (r *request) parseQuery(known []string) (err error) {
	if r.query, err = url.ParseQuery(r.URL.RawQuery); err != nil {
		return invalid("the query cannot be read (%v); percent-encode its values", err)
	}
	for name, values := range r.query {
		if name != "timeout" && !slices.Contains(known, name) {
			return invalid("the query parameter %.40q is unknown: this request takes %s; write a ? in a key as %%3F",
				name, strings.Join(append(slices.Clone(known), "timeout"), ", "))
		}
		if len(values) > 1 {
			return invalid("the query parameter %s is given %d times", name, len(values))
		}
	}
	if r.query.Has("timeout") {
		if r.timeout, err = parseDuration(r.query.Get("timeout")); err != nil || r.timeout > maxCallTimeout {
			return invalid("timeout must be a duration such as 500ms, above zero and at most %v", maxCallTimeout)
		}
	}
	if !slices.Contains(known, "key") {
		return nil
	}
	if r.query.Has("key") {
		if r.key != "" {
			return invalid("a key is given both in the path and in the query")
		}
		r.key = r.query.Get("key")
	}
	if r.key == "" {
		return invalid("the key is empty; put it after the path, or list keys with GET /v1/kv?prefix=")
	}
	return checkLength("key", r.key)
}

func checkLength(what, s string) error {
	if len(s) <= kv.MaxKeyBytes {
		return nil
	}
	return &httpError{http.StatusRequestURITooLong, "too_large",
		fmt.Sprintf("the %s has %d bytes, and the limit is %d (4 KiB)", what, len(s), kv.MaxKeyBytes)}
}

// call returns the context for the request's calls to the database.
func (r *request) call() (context.Context, context.CancelFunc) {
	return context.WithTimeout(r.Context(), r.timeout)
}

// flag reads a boolean parameter. Given with no value, it is true.
func (r *request) flag(name string, absent bool) (bool, error) {
	if !r.query.Has(name) {
		return absent, nil
	}
	text := r.query.Get(name)
	if text == "" {
		return true, nil
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, invalid("%s must be true or false, and is %.40q", name, text)
	}
	return value, nil
}

// parseDuration reads a positive duration. A bare number counts seconds.
func parseDuration(text string) (time.Duration, error) {
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err == nil && d <= 0 {
		err = fmt.Errorf("%v is not above zero", d)
	}
	return d, err
}
