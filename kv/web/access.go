package web

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/wire"
)

// admit decides whether a request may reach the data, and sets r.db if the node is open.
func (h *handler) admit(w http.ResponseWriter, r *request, rt route) error {
	if crossSite(r.Request) {
		return &httpError{http.StatusForbidden, "cross_site", "requests made by another site's page are refused"}
	}
	if h.checkAddress != nil {
		if err := h.checkAddress(r.Request); err != nil {
			return err
		}
	}
	switch {
	case rt.needsSecret:
		return h.requireSecret(w, r.Request)
	case h.credentials.secured:
		return h.authorize(w, r, rt)
	}
	// Under TLS, a browser has already matched the name to our certificate.
	if r.TLS == nil && !h.hosts.allows(r.Host) {
		return &httpError{http.StatusForbidden, "bad_host", fmt.Sprintf(
			"a port without a secret does not answer to the name %.100q, which another site could point at it; "+
				"use its IP address or localhost, or give the cluster a secret", r.Host)}
	}
	r.db = h.openDB()
	return nil
}

// bearer returns the request's credential. Cookies and Basic credentials are not
// taken, because a browser would attach them to other sites' requests.
func bearer(r *http.Request) (credential string, found bool) {
	scheme, credential, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.TrimSpace(credential), strings.EqualFold(scheme, "Bearer")
}

// hasSecret asks the node once it has opened, since the secret may change.
func (h *handler) hasSecret(secret string) bool {
	if db := h.openDB(); db != nil {
		return db.HasSecret(secret)
	}
	return h.credentials.identity.HasSecret(secret)
}

func (h *handler) requireSecret(w http.ResponseWriter, r *http.Request) error {
	if !h.credentials.secured {
		return &httpError{http.StatusForbidden, "denied", "this path is for the holder of the cluster's secret, and this node has none"}
	}
	if secret, found := bearer(r); !found || !h.hasSecret(secret) {
		w.Header().Set("WWW-Authenticate", `Bearer realm="PogoKV"`)
		return &httpError{http.StatusUnauthorized, "denied", "this path takes the cluster's secret, in the header Authorization: Bearer SECRET; a token is not enough"}
	}
	return nil
}

// authorize checks the request's token.
func (h *handler) authorize(w http.ResponseWriter, r *request, rt route) error {
	token, found := bearer(r.Request)
	if !found {
		w.Header().Set("WWW-Authenticate", `Bearer realm="PogoKV"`)
		return &httpError{http.StatusUnauthorized, "denied", "this cluster is secured; send a token in the header Authorization: Bearer TOKEN"}
	}
	var err error
	switch db := h.openDB(); {
	case db != nil:
		r.db, err = db.WithToken(token)
	case !wire.IsNamedToken(token):
		_, err = h.credentials.identity.Authorize(token)
	case !rt.needsDB:
		return errStarting()
	}
	if err != nil {
		w.Header().Set("WWW-Authenticate", `Bearer realm="PogoKV", error="invalid_token"`)
		return &httpError{http.StatusUnauthorized, "denied", "that is not a token of this cluster, or it was revoked; make one with kv token"}
	}
	if r.db == nil || r.Method == http.MethodGet || r.Method == http.MethodHead {
		return nil
	}
	// r.db would refuse the write too, but only after its body was read.
	if t, _ := r.db.Rights(); t.Access != kv.ReadWrite {
		return &httpError{http.StatusForbidden, "denied", fmt.Sprintf("the token is %s; a write needs a read-write one", t.Access)}
	}
	return nil
}

// crossSite reports whether a browser made r for a page of another origin.
// Unlike http.CrossOriginProtection it counts reads too.
func crossSite(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	// Browsers send Sec-Fetch-Site only to HTTPS and loopback addresses.
	for _, name := range []string{"Origin", "Referer"} {
		if from := r.Header.Get(name); from != "" {
			if u, err := url.Parse(from); err != nil || !strings.EqualFold(u.Host, r.Host) {
				return true
			}
		}
	}
	return false
}

// A hostRule stops DNS rebinding, in which a site points its own name at our
// port and so becomes its origin. The request then names that site as its Host,
// so the rule allows only names that no stranger can register.
type hostRule struct {
	advertised string // The host by which peers know this node.
	private    bool   // Names that only a private network resolves are allowed.
}

func newHostRule(advertised string, private bool) hostRule {
	return hostRule{advertised: hostname(advertised), private: private}
}

func (rule hostRule) allows(host string) bool {
	name := hostname(host)
	if _, err := netip.ParseAddr(name); err == nil {
		return true
	}
	under := func(domain string) bool { return strings.HasSuffix("."+name, "."+domain) }
	if host == "" || under("localhost") || name != "" && name == rule.advertised {
		return true
	}
	return rule.private && (!strings.Contains(name, ".") || under("internal") || under("local") || under("home.arpa"))
}

// hostname returns the name in host or host:port, in a form that compares.
func hostname(host string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: host}).Hostname(), "."))
}
