package sessions_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/alexedwards/scs/v2"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/adapters/sessions"
	"github.com/pogokv/pogokv/kv/kvtest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// site serves a login, a logout, and at any other path the name of whoever is logged in.
func site(t *testing.T, db *kv.DB) string {
	manager := scs.New()
	manager.Store = sessions.New(db, "session/")
	server := httptest.NewServer(manager.LoadAndSave(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/login":
			manager.Put(r.Context(), "user", "Ada")
		case "/logout":
			if err := manager.Destroy(r.Context()); err != nil {
				t.Error(err)
			}
		}
		_, _ = io.WriteString(w, manager.GetString(r.Context(), "user"))
	})))
	t.Cleanup(server.Close)
	return server.URL
}

func TestALoginAndALogoutHoldOnEveryNode(t *testing.T) {
	c := kvtest.New(t, kvtest.Options{Nodes: 3, Config: func(_ int, c *kv.Config) { c.Nests = 3 }})
	a, b := site(t, c.DB(0)), site(t, c.DB(1))
	browser := &http.Client{Jar: must(cookiejar.New(nil))}
	visit := func(url, want string) []*http.Cookie {
		t.Helper()
		reply := must(browser.Get(url))
		defer reply.Body.Close()
		if got := string(must(io.ReadAll(reply.Body))); got != want {
			t.Errorf("%s says %q, want %q", url, got, want)
		}
		return reply.Cookies()
	}
	visit(b, "")
	cookies := visit(a+"/login", "Ada")
	visit(b, "Ada")
	stored := 0
	for cell, err := range c.DB(2).Scan(t.Context(), kv.Range{}) {
		if stored++; err != nil || strings.Contains(cell.Key, cookies[0].Value) || time.Until(cell.Expires).Round(time.Hour) != 24*time.Hour {
			t.Errorf("the session is at %q until %v (%v)", cell.Key, cell.Expires, err)
		}
	}
	if stored != 1 {
		t.Errorf("one login made %d keys", stored)
	}
	visit(a+"/logout", "")
	browser.Jar.SetCookies(httptest.NewRequest(http.MethodGet, b, nil).URL, cookies) // As a copy of the cookie would.
	visit(b, "")
}

func TestOnlyLiveSessionsAreFoundAndListed(t *testing.T) {
	db := kvtest.New(t, kvtest.Options{Nodes: 1}).DB(0)
	store, later := sessions.New(db, "session/"), time.Now().Add(time.Hour)
	must(db.Put(t.Context(), "other", nil))
	if err := errors.Join(
		store.Commit("odd\n%token", []byte("a\nb"), later),
		store.Commit("expired", nil, later), store.Commit("expired", nil, time.Now().Add(-time.Second)),
		store.Commit("deleted", nil, later), store.Delete("deleted"), store.Delete("deleted"),
	); err != nil {
		t.Fatal(err)
	}
	for _, token := range []string{"expired", "deleted", "", strings.Repeat("x", 2*kv.MaxKeyBytes)} {
		if _, found, err := store.Find(token); found || err != nil {
			t.Errorf("%.20q is found: %v, %v", token, found, err)
		}
	}
	if all := must(store.AllCtx(t.Context())); len(all) != 1 || string(all["odd\n%token"]) != "a\nb" {
		t.Errorf("the sessions are %q", all)
	}
}
