//go:build unix

package web

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
)

const markupKey = `<img id="markup" src="x" onerror="document.title='ran'">&amp;</button>`

// One browser serves all the stories, since starting it is most of their cost.
func TestLivePage(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	for _, story := range []struct {
		name string
		run  func(*testing.T, *browser)
	}{
		{"ShowsAClusterUnderDemandWithKeysAsText", showsACluster},
		{"ShowsWhatAKeyHoldsAndFollowsIt", showsWhatAKeyHolds},
		{"ListsKeysInPagesByKeyboard", listsKeysInPages},
		{"TellsOneFailureFromTwo", tellsOneFailureFromTwo},
		{"GroupsNodesByRegionWithNamesAsText", groupsNodesByRegion},
		{"WarnsOfAFrozenNodeBehindAProxy", warnsOfAFrozenNodeBehindAProxy},
		{"AsksForATokenOverTLS", asksForAToken},
		{"AnotherSiteCanNeitherReadNorWrite", keepsOtherSitesOut},
	} {
		t.Run(story.name, func(t *testing.T) {
			b.t, b.complaints = t, nil
			story.run(t, b)
			if len(b.complaints) > 0 {
				t.Errorf("the browser complained: %q", b.complaints)
			}
			b.open("about:blank")
		})
	}
}

// demand has each node write ever new keys of its own, so that they move, and
// read those of its neighbour, so that it takes copies. Every key holds HTML, a
// byte that is not UTF-8, and a change of direction.
func demand(t *testing.T, nodes ...*kv.DB) {
	ctx, stop := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	t.Cleanup(func() { stop(); workers.Wait() })
	key := func(node, n int) string { return fmt.Sprintf("%s\xff\u202e/%d/%d", markupKey, node%len(nodes), n) }
	for i, db := range nodes {
		workers.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				_, _ = db.Put(ctx, key(i, n/8), []byte("v")) // The test kills a node.
				_, _ = db.Get(ctx, key(i+1, max(0, n/8-3)))
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
}

func showsACluster(t *testing.T, b *browser) {
	c := kvtest.New(t, kvtest.Options{Nodes: 3, Config: func(_ int, c *kv.Config) { c.Nests = 6 }})
	p := servePort(t, c.DB(0), Options{})
	must(p.db.Put(t.Context(), markupKey, []byte("v")))
	demand(t, c.DB(0), c.DB(1), c.DB(2))
	b.resize(1280, 900)
	b.open(p.url)

	b.await("#tiles", "3 of 3")
	b.await("#tiles", "3 replicas")
	b.await("#tiles .value", "%")
	b.await("#local-chart .line", "")
	b.await("#latency-chart .line.copy", "")
	b.await("#latency-chart .line.move", "")
	b.await(".node .ant", "hunger")
	b.await("#swarm .trail", "")
	b.await("#feed .pill", "copy")
	b.await("#feed .pill", "move")
	shown := markupKey + `\xff\xe2\x80\xae/`
	b.await("#feed .key", shown)

	eventually(t, "a moved key to pick", func() bool {
		return b.eval(`((key) => (key?.click(), key !== null))(document.querySelector("#feed .move ~ .key"))`) == "true"
	})
	b.await("#answer > span.key", shown)
	b.await("#answer", "Kept by n")
	b.enter("key", "<b>absent")
	b.await("#answer", "No key is or begins with <b>absent")
	b.enter("key", markupKey[:10])
	b.await("#matches button", markupKey)
	b.enter("key", shown+"0/0")
	b.await("#answer td", "keeper")
	b.enter("key", markupKey)
	b.await("#answer", "valuevsize")
	b.await("#answer", "Kept by "+must(p.db.Where(t.Context(), markupKey)).Keeper)

	for expression, want := range map[string]string{
		`document.getElementById("markup")`:                      "null",
		`document.title`:                                         "PogoKV",
		`/NaN|undefined|Infinity/.exec(document.body.outerHTML)`: "null",
		`performance.getEntriesByType("resource").filter((r) => !r.name.startsWith(origin + "/")).length`: "0",
	} {
		b.want(expression, want)
	}
	backgrounds := map[string]bool{}
	for _, scheme := range []string{"light", "dark"} {
		b.prefer(scheme)
		backgrounds[b.eval("getComputedStyle(document.body).backgroundColor")] = true
	}
	if len(backgrounds) != 2 {
		t.Errorf("light and dark have the backgrounds %v", backgrounds)
	}
	b.resize(360, 700)
	eventually(t, "the page to fit a narrow window", func() bool { return b.eval("document.documentElement.scrollWidth <= innerWidth") == "true" })

	c.Kill(2)
	b.await(".node.down", "n3")
	b.await("#problems", "n3")
	b.await("#tiles", "only 2 can be reached")
	_ = p.stop()
	b.await("#problems", "No status from this node")
}

func asksForAToken(t *testing.T, b *browser) {
	secret := kv.NewSecret()
	certified := httptest.NewTLSServer(nil) // For its certificate alone.
	certified.Close()
	p := servePort(t, openDB(t, secret), Options{TLS: certified.TLS})
	p.url = "https://" + p.addr
	b.send("Security.setIgnoreCertificateErrors", params{"ignore": true})
	b.open(p.url)
	b.await("#login", "secured")
	b.enter("token", "“wrong”")
	b.await("#login-error", "not a token")
	b.enter("token", must(kv.NewToken(secret, kv.ReadOnly)))
	b.await(".node", "solo")
	b.want("document.activeElement.id", "link")
	b.open(p.url + "/?again")
	b.await(".node", "solo")
}

func keepsOtherSitesOut(t *testing.T, b *browser) {
	p := servePort(t, openDB(t, ""), Options{})
	must(p.db.Put(t.Context(), "k", []byte("document.title = 'ran'")))
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<!doctype html><title>other</title><script src="`+p.url+`/v1/kv/k"></script>`)
	}))
	defer other.Close()
	b.open(other.URL)
	for _, options := range []string{`{}`, `{mode: "no-cors"}`, `{method: "PUT", body: "x"}`, `{method: "DELETE"}`, `{method: "POST", mode: "no-cors"}`} {
		if got := b.eval(`fetch(%q, %s).then(() => "answered", () => "refused")`, p.url+"/v1/kv/k", options); got != "refused" {
			t.Errorf("a fetch with %s was %s", options, got)
		}
	}
	if title, stats := b.eval("document.title"), p.db.Stats(); title != "other" || stats.Reads != 0 || stats.Writes != 1 {
		t.Errorf("the other page is titled %q, after %d reads and %d writes", title, stats.Reads, stats.Writes)
	}
	wantIn(t, p.want(200, "GET /metrics", "").text, `code="cross_site"`)
	b.complaints = nil // They are the refusals.
}
