package web

import (
	"bufio"
	"net/http"
	"strings"
	"testing"

	"github.com/pogokv/pogokv/kv"
)

// events opens a stream, and returns a function that gives the id and the data of its next event.
func (p *port) events(t *testing.T, path, lastID string) func() (id, data string) {
	conn := p.dial("GET " + path + " HTTP/1.1\r\nHost: 127.0.0.1\r\nLast-Event-ID: " + lastID + "\r\n\r\n")
	response := must(http.ReadResponse(bufio.NewReader(conn), nil))
	if response.StatusCode != http.StatusOK || response.Header.Get("Content-Type") != "text/event-stream" {
		t.Fatalf("%s gave %+v", path, response)
	}
	lines := bufio.NewScanner(response.Body)
	return func() (id, data string) {
		for lines.Scan() && (lines.Text() != "" || data == "") {
			switch field, value, _ := strings.Cut(lines.Text(), ": "); field {
			case "id":
				id = value
			case "data":
				data = value
			}
		}
		return id, data
	}
}

func TestAFeedIsServerSentEventsThatResume(t *testing.T) {
	p := newPort(t)
	p.want(404, "GET /v1/feeds/f", "")
	if err := p.db.CreateFeed(t.Context(), "f", kv.Range{}); err != nil {
		t.Fatal(err)
	}
	p.want(200, "HEAD /v1/feeds/f", "")
	p.want(400, "GET /v1/feeds/f?after=nonsense", "")
	p.want(410, "GET /v1/feeds/f?after=1-1-1", "")

	next := p.events(t, "/v1/feeds/f", "")
	p.want(204, "PUT /v1/kv/a", "one\n\ndata: two")
	id, data := next()
	wantIn(t, data, `"cursor":"`+id+`"`, `"kind":"put","key":"a","value":"one\n\ndata: two"`)
	p.want(204, "DELETE /v1/kv/a", "")
	_, data = p.events(t, "/v1/feeds/f?state", id)()
	wantIn(t, data, `"kind":"delete","key":"a"`)
	_, data = p.events(t, "/v1/feeds/f?state", "")()
	wantIn(t, data, `"events":[{"kind":"reset"}]`)

	next()
	if err := p.db.DeleteFeed(t.Context(), "f"); err != nil {
		t.Fatal(err)
	}
	_, data = next()
	wantIn(t, data, `"code":"feed_gone"`)
}
