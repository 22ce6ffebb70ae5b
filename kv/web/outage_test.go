//go:build unix

package web

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest"
)

func tellsOneFailureFromTwo(t *testing.T, b *browser) {
	names := []string{"db1.eu-west.example", "db2.eu-west.example", "db3.eu-west.example"}
	c := kvtest.New(t, kvtest.Options{Nodes: 3, Config: func(i int, c *kv.Config) { c.Name, c.Nests = names[i], 3 }})
	p := servePort(t, c.DB(0), Options{})
	must(p.db.Put(t.Context(), "k", []byte("v")))
	b.resize(400, 800)
	b.open(p.url)
	b.await("#outlook", "Every key is available. The cluster survives the loss of any one member")
	b.want(`[...document.querySelectorAll("#swarm .name")].map((e) => e.textContent)`, "db1,db2,db3")
	b.want(`Math.min(...[...document.querySelectorAll("main svg text")].map((e) =>
		parseFloat(getComputedStyle(e).fontSize) * Math.hypot(e.getCTM().a, e.getCTM().b))) >= 11`, "true")
	b.enter("key", "k")
	b.await("#answer", "Kept by")

	c.Kill(2)
	b.await("#outlook", "Every key is available. The loss of one more member can make keys unavailable.")
	b.await("#answer tr:has(.pill.bad)", names[2]+"floordown")

	// The warning counts seconds, and a selection in it outlasts the changes.
	b.await("#problems li", "silent for")
	before := b.eval(`((text) => (getSelection().setBaseAndExtent(text, text.length - 11, text, text.length), text.data))(
		[...document.querySelectorAll("#problems li")].find((e) => e.textContent.includes("silent for")).firstChild)`)
	eventually(t, "the warning to change", func() bool {
		return b.eval(`document.getElementById("problems").textContent.includes(%q)`, before) == "false"
	})
	b.want("getSelection()", before[len(before)-11:])

	c.Kill(1)
	b.await("#outlook", "No key can be read or written.")
	b.await("#waiting", "Waiting for an answer")
	b.await("#results.stale", "Kept by")
}

func groupsNodesByRegion(t *testing.T, b *browser) {
	zones := []string{"us/a", "<b>eu/a", "us/b"}
	c := kvtest.New(t, kvtest.Options{Nodes: 3, Config: func(i int, c *kv.Config) { c.Zone = zones[i] }})
	b.open(servePort(t, c.DB(0), Options{}).url)
	b.await("#outlook", "Losing region us would take keys away")
	b.await("#tiles", "spread over the regions")
	b.want(`[...document.querySelectorAll("#swarm .region text")].map((e) => e.textContent)`, "<b>eu,us")
	b.want(`[...document.querySelectorAll("#swarm .name")].map((e) => e.textContent)`, "n2,n1,n3")
	// No region has three members, so the replicas still span both.
	if err := c.DB(0).SetSurvival(t.Context(), kv.SurviveZone); err != nil {
		t.Fatal(err)
	}
	b.await("#tiles", "in one region if possible")
}

func warnsOfAFrozenNodeBehindAProxy(t *testing.T, b *browser) {
	db := openDB(t, "")
	p := servePort(t, db, Options{})
	demand(t, db)
	var frozen sync.RWMutex
	forward := httputil.NewSingleHostReverseProxy(must(url.Parse(p.url)))
	forward.Transport = p.client.Transport
	proxy := httptest.NewServer(http.StripPrefix("/tools/kv", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		frozen.RLock()
		defer frozen.RUnlock()
		forward.ServeHTTP(w, r)
	})))
	defer proxy.Close()
	b.resize(400, 500)
	b.open(proxy.URL + "/tools/kv/")
	b.await("#latency-chart .line.move", "")
	b.enter("key", markupKey)
	b.await("#matches button", markupKey)
	b.eval("scrollTo(0, document.body.scrollHeight)")
	lines := func() string { return b.eval(`document.querySelectorAll("#latency-chart .line.move").length`) }
	before := lines()

	frozen.Lock()
	thaw := sync.OnceFunc(frozen.Unlock)
	defer thaw()
	b.await("#link", "no contact since ")
	b.await("#problems", "it does not answer") // The request has not failed, so this is the page's own timer.
	b.want(`scrollY > 0 && document.getElementById("link").getBoundingClientRect().top >= 0`, "true")
	thaw()
	b.await("#link", "live")
	eventually(t, "the chart to go on after a gap", func() bool { return lines() > before })
}
