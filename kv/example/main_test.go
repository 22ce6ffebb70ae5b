package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
)

const target = "http://127.0.0.1/a/long/address" // Never fetched.

type instance struct {
	t      *testing.T
	url    string
	client *http.Client
	stop   func()
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// startInstances does not wait: a request waits in the port's backlog instead.
func startInstances(t *testing.T, n int, webhook string) []*instance {
	t.Parallel()
	configs, join := make([]kv.Config, n), make([]string, n)
	for i := range configs {
		configs[i] = kv.Config{Dir: t.TempDir(), Listener: listen(t), Join: join, Logger: slog.New(slog.DiscardHandler)}
		join[i] = configs[i].Listener.Addr().String()
	}
	var all []*instance
	for _, config := range configs {
		l := listen(t)
		ctx, cancel := context.WithCancel(context.Background())
		var running sync.WaitGroup
		running.Go(func() {
			if err := run(ctx, config, l, webhook); err != nil {
				t.Errorf("an instance ended with: %v", err)
			}
		})
		in := &instance{t: t, url: "http://" + l.Addr().String(), stop: func() { cancel(); running.Wait() }}
		in.client = &http.Client{
			Transport:     &http.Transport{DisableKeepAlives: true},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			Timeout:       time.Minute,
		}
		t.Cleanup(in.stop)
		all = append(all, in)
	}
	return all
}

// do returns the status, and the Location header followed by the body.
func (in *instance) do(method, path, body string) (int, string) {
	req, err := http.NewRequest(method, in.url+path, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	res, err := in.client.Do(req)
	if err != nil {
		return 0, err.Error()
	}
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	if err != nil {
		return 0, err.Error()
	}
	return res.StatusCode, res.Header.Get("Location") + string(text)
}

func (in *instance) want(method, path, body string, status int, part string) {
	in.t.Helper()
	if got, text := in.do(method, path, body); got != status || !strings.Contains(text, part) {
		in.t.Errorf("%s %s %s: got %d %q, want %d with %q", method, path, body, got, text, status, part)
	}
}

// events opens the stream, and returns a function that waits for an event.
func (in *instance) events() func(kind, code string) {
	res, err := in.client.Get(in.url + "/events")
	if err != nil {
		in.t.Fatal(err)
	}
	in.t.Cleanup(func() { res.Body.Close() })
	lines := bufio.NewScanner(res.Body)
	return func(kind, code string) {
		in.t.Helper()
		for previous := ""; lines.Scan(); previous = lines.Text() {
			if previous == "event: "+kind && strings.Contains(lines.Text(), `"code":"`+code+`"`) {
				return
			}
		}
		in.t.Fatalf("the stream ended before %s of %q: %v", kind, code, lines.Err())
	}
}

func newLink(code, ttl string) string {
	return fmt.Sprintf(`{"url": %q, "code": %q, "ttl": %q}`, target, code, ttl)
}

func clickAtOnce(instances []*instance, path string, each int) {
	var clicks sync.WaitGroup
	for _, in := range instances {
		for range each {
			clicks.Go(func() { in.want("GET", path, "", http.StatusFound, target) })
		}
	}
	clicks.Wait()
}

func TestThreeInstancesShareLinksAndOutliveOne(t *testing.T) {
	all := startInstances(t, 3, "")
	a, b, c := all[0], all[1], all[2]
	await := c.events()
	await("synced", "")

	statuses := make([]int, len(all))
	var racers sync.WaitGroup
	for i, in := range all {
		racers.Go(func() { statuses[i], _ = in.do("POST", "/links", newLink("docs", "")) })
	}
	racers.Wait()
	if slices.Sort(statuses); !slices.Equal(statuses, []int{201, 409, 409}) {
		t.Fatalf("three instances raced for one code, and answered %v", statuses)
	}
	await("put", "docs")
	clickAtOnce(all, "/docs", 10)
	b.want("GET", "/links/docs", "", http.StatusOK, `"clicks":30}`)

	a.stop()
	clickAtOnce(all[1:], "/docs", 10)
	c.want("GET", "/links/docs", "", http.StatusOK, `"clicks":50}`)
	b.want("POST", "/links", newLink("later", ""), http.StatusCreated, "/later")
	await("put", "later")
	b.want("DELETE", "/links/docs", "", http.StatusNoContent, "")
	c.want("GET", "/docs", "", http.StatusNotFound, "")

	c.want("POST", "/links", newLink("docs", ""), http.StatusCreated, "")
	b.want("GET", "/links/docs", "", http.StatusOK, `"clicks":0}`)
}

func TestALinkExpiresAndTheStreamSaysSo(t *testing.T) {
	in := startInstances(t, 1, "")[0]
	await := in.events()
	await("synced", "")
	in.want("POST", "/links", newLink("brief", "2s"), http.StatusCreated, `"expires"`)
	await("delete", "brief")
	in.want("GET", "/brief", "", http.StatusNotFound, "")
}

func TestBadLinksAreRefusedWithTheCause(t *testing.T) {
	in := startInstances(t, 1, "")[0]
	for body, cause := range map[string]string{
		`{"url": "javascript:alert(1)"}`: "http://",
		`{"link": "x"}`:                  "unknown field",
		newLink("a/b", ""):               "letters",
		newLink("events", ""):            "not links or events",
		newLink("x", "-1s"):              "positive",
	} {
		in.want("POST", "/links", body, http.StatusBadRequest, cause)
	}
	in.want("POST", "/links", newLink("", ""), http.StatusCreated, target)
	in.want("DELETE", "/links/absent", "", http.StatusNotFound, "")
}

func TestTheLinksToAHostAreListedNewestFirst(t *testing.T) {
	in := startInstances(t, 1, "")[0]
	var want, got []string
	for i := range pageSize + 5 {
		want = slices.Insert(want, 0, fmt.Sprint("c", i))
		in.want("POST", "/links", newLink(want[0], ""), http.StatusCreated, "")
	}
	in.want("POST", "/links", `{"url": "http://127.0.0.10/"}`, http.StatusCreated, "")
	in.want("DELETE", "/links/"+want[3], "", http.StatusNoContent, "")
	want = slices.Delete(want, 3, 4)

	var p page
	for _, size := range []int{pageSize, 4} {
		_, text := in.do("GET", "/links?host=127.0.0.1&next="+p.Next, "")
		p = page{}
		if err := json.Unmarshal([]byte(text), &p); err != nil || len(p.Links) != size {
			t.Fatalf("got %s, want %d links: %v", text, size, err)
		}
		for _, l := range p.Links {
			got = append(got, l.Code)
		}
	}
	if !slices.Equal(got, want) || p.Next != "" {
		t.Errorf("got %q and then %q, want %q", got, p.Next, want)
	}
	in.want("GET", "/links", "", http.StatusBadRequest, "host")
}

func TestTheWebhookHearsOfEveryChangeInOrderThroughFailures(t *testing.T) {
	messages := make(chan message, 100)
	var down atomic.Bool
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var m message
		if err := json.NewDecoder(r.Body).Decode(&m); err != nil || down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		messages <- m
	}))
	t.Cleanup(webhook.Close)
	all := startInstances(t, 3, webhook.URL)
	var latest kv.Version
	await := func(event kv.EventKind, code string) {
		t.Helper()
		for timeout := time.After(time.Minute); ; {
			select {
			case m := <-messages:
				if m.Event == event && m.Link.Code == code && (m.Version > latest || code == "") {
					latest = m.Version
					return
				}
				if m.Version > latest {
					t.Fatalf("got %+v before %s of %q", m, event, code)
				}
			case <-timeout:
				t.Fatalf("no %s of %q came", event, code)
			}
		}
	}
	await(kv.EventSynced, "")
	all[0].want("POST", "/links", newLink("first", ""), http.StatusCreated, "")
	await(kv.EventPut, "first")

	down.Store(true)
	all[1].want("POST", "/links", newLink("brief", ""), http.StatusCreated, "")
	all[2].want("DELETE", "/links/brief", "", http.StatusNoContent, "")
	all[0].stop()
	down.Store(false)
	await(kv.EventPut, "brief")
	await(kv.EventDelete, "brief")
}
