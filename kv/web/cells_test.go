package web

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
)

func everyByte() string {
	var b []byte
	for i := range 256 {
		b = append(b, byte(i))
	}
	return string(b)
}

func TestKeysAndValuesOfAnyBytesPassUnchanged(t *testing.T) {
	p := newPort(t)
	longest := strings.Repeat("\xff", kv.MaxKeyBytes)
	paths := map[string]string{
		"foo": "foo", "foo/": "foo/", "foo//bar": "foo//bar", "./x": "./x", "../up": "../up", "/": "/",
		"a%2Fb": "a/b", "a%252Fb": "a%2Fb", "a+b": "a+b", "a%20b": "a b", "what%3F": "what?", "?key=..": "..",
		url.PathEscape(everyByte()): everyByte(), url.PathEscape(longest): longest,
	}
	for path, key := range paths {
		p.want(404, "GET /v1/kv/"+path, "")
		tag := p.want(204, "PUT /v1/kv/"+path, path+everyByte()).Header.Get("ETag")
		p.wantValue(key, path+everyByte())
		if r := p.want(200, "GET /v1/kv/"+path, ""); r.text != path+everyByte() || r.Header.Get("ETag") != tag {
			t.Errorf("%q read back as %q with tag %s, written with %s", key, r.text, r.Header.Get("ETag"), tag)
		}
	}
	p.wantKeys(len(paths))
	for path := range paths {
		p.want(204, "DELETE /v1/kv/"+path, "")
	}
	p.wantKeys(0)
}

func TestAnEmptyValueIsNotAMissingKey(t *testing.T) {
	p := newPort(t)
	p.want(204, "PUT /v1/kv/e", "")
	if r := p.want(200, "GET /v1/kv/e?quorum", ""); r.text != "" {
		t.Errorf("the empty value is %q", r.text)
	}
	wantIn(t, p.want(200, "GET /v1/kv", "").text, `"value":""`)
	wantIn(t, p.want(404, "GET /v1/kv/absent", "").text, `"code":"not_found"`)
	wantIn(t, p.want(404, "GET /v2/kv/e", "").text, `"code":"no_such_path"`)
	p.want(204, "DELETE /v1/kv/absent", "")
}

func TestConditionsFollowTheETag(t *testing.T) {
	p := newPort(t)
	p.want(412, "PUT /v1/kv/k", "no", "If-Match: *")
	p.want(412, "PUT /v1/kv/k", "no", `If-Match: "0"`)
	old := p.want(204, "PUT /v1/kv/k", "1", "If-None-Match: *").Header.Get("ETag")
	tag := p.want(204, "PUT /v1/kv/k", "2", "If-Match: "+old).Header.Get("ETag")
	for _, header := range []string{
		"If-Match: " + old, "If-Match: W/" + tag, `If-Match: "other", ` + old,
		"If-None-Match: *", "If-None-Match: " + tag, "If-None-Match: W/" + tag,
	} {
		p.want(412, "PUT /v1/kv/k", "no", header)
		p.want(412, "DELETE /v1/kv/k", "", header)
	}
	for _, header := range []string{"If-Match: 2", "If-Match: ", `If-None-Match: "2`} {
		p.want(400, "PUT /v1/kv/k", "no", header)
	}
	p.wantValue("k", "2")

	p.want(304, "GET /v1/kv/k", "", "If-None-Match: "+old+", "+tag)
	p.want(200, "GET /v1/kv/k", "", "If-None-Match: "+old)
	p.want(412, "GET /v1/kv/k", "", "If-Match: "+old)
	if r := p.want(200, "HEAD /v1/kv/k", ""); r.ContentLength != 1 || r.Header.Get("ETag") != tag {
		t.Errorf("HEAD gave %v", r.Header)
	}
	p.want(204, "PUT /v1/kv/k", "3", "If-Match: "+old, "If-Match: "+tag)
	tag = p.want(204, "PUT /v1/kv/k", "4", "If-None-Match: "+tag).Header.Get("ETag")
	p.want(204, "DELETE /v1/kv/k", "", "If-Match: "+tag)
	p.want(412, "DELETE /v1/kv/k", "", "If-Match: *")
}

func TestOneOfManyWritersWithTheSameTagWins(t *testing.T) {
	p := newPort(t)
	for _, others := range []string{"", `, "999999999"`} {
		tag := p.want(204, "PUT /v1/kv/k", "").Header.Get("ETag")
		statuses := make([]int, 8)
		var writers sync.WaitGroup
		for i := range statuses {
			writers.Go(func() { statuses[i] = p.do("PUT /v1/kv/k", "mine", "If-Match: "+tag+others).StatusCode })
		}
		writers.Wait()
		if slices.Sort(statuses); statuses[0] != 204 || statuses[1] != 412 || statuses[7] != 412 {
			t.Errorf("If-Match: %s%s gave %v", tag, others, statuses)
		}
	}
}

func TestExpiryIsSetKeptAndCleared(t *testing.T) {
	p := newPort(t)
	expires := func(query string) string {
		p.want(204, "PUT /v1/kv/k"+query, "v")
		return p.want(200, "GET /v1/kv/k", "").Header.Get("Pogokv-Expires")
	}
	for _, query := range []string{"?ttl=2h", "?ttl=7200", "?ttl=keep"} {
		if left := time.Until(must(time.Parse(time.RFC3339, expires(query)))); left.Round(time.Hour) != 2*time.Hour {
			t.Errorf("%s leaves %v", query, left)
		}
	}
	if got := expires("?expires=2200-01-02T05:00:00+02:00"); got != "2200-01-02T03:00:00Z" {
		t.Errorf("the deadline is %q", got)
	}
	wantIn(t, p.want(200, "GET /v1/kv", "").text, `"expires":"2200-01-02T03:00:00Z"`)
	if got := expires(""); got != "" {
		t.Errorf("a plain PUT left the deadline %q", got)
	}
	p.want(204, "PUT /v1/kv/k?ttl=50ms", "v")
	eventually(t, "the key to expire", func() bool { return p.do("GET /v1/kv/k", "").StatusCode == http.StatusNotFound })
}

func TestBadRequestsNameTheCauseAndWriteNothing(t *testing.T) {
	p := newPort(t)
	for line, cause := range map[string]string{
		"PUT /v1/kv/": "empty", "PUT /v1/kv/k?tll=5s": "tll", "PUT /v1/kv/k?ttl=0": "above zero",
		"PUT /v1/kv/k?ttl=": "above zero", "PUT /v1/kv/k?ttl=1&ttl=2": "2 times", "PUT /v1/kv/k?key=j": "both",
		"PUT /v1/kv/k?ttl=1&expires=x": "not both", "PUT /v1/kv/k?expires=soon": "such as",
		"PUT /v1/kv/k?ttl=%zz": "percent-encode", "PUT /v1/kv/k?timeout=1h": "at most",
		"GET /v1/kv/k?quorum=maybe": "true or false", "GET /v1/kv?limit=1001": "1000", "GET /v1/kv?limit=0": "1000",
		"GET /v1/kv?cursor=!": "cursor", "GET /v1/kv?prefix=b&cursor=YQ": "same prefix", "GET /v1/where": "empty",
	} {
		wantIn(t, p.want(400, line, "v").text, cause)
	}
	p.want(400, "PUT /v1/kv/k", "v", "Content-Range: bytes 0-0/2")
	p.want(415, "PUT /v1/kv/k", "v", "Content-Encoding: gzip")
	wantIn(t, p.want(405, "POST /v1/kv/k", "v").Header.Get("Allow"), "DELETE, GET, HEAD, PUT")
	wantIn(t, p.want(414, "PUT /v1/kv/"+strings.Repeat("k", kv.MaxKeyBytes+1), "v").text, "4096")

	cut := p.dial("PUT /v1/kv/k HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\nhalf")
	_ = cut.CloseWrite()
	wantIn(t, string(must(io.ReadAll(cut))), "400", "did not arrive whole")
	p.wantKeys(0)
}

// Not parallel: under the race detector, copying so much would hold up the clusters of other tests.
func TestAValuePastTheLimitIsRefusedUnread(t *testing.T) {
	p := servePort(t, openDB(t, ""), Options{})
	announced := p.dial(fmt.Sprintf("PUT /v1/kv/k HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", kv.MaxValueBytes+1))
	wantIn(t, string(must(io.ReadAll(announced))), "413", "8 MiB")

	largest := strings.Repeat("0123456789abcdef", kv.MaxValueBytes/16)
	chunked := p.dial(fmt.Sprintf("PUT /v1/kv/k HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s!\r\n0\r\n\r\n", len(largest)+1, largest))
	wantIn(t, string(must(io.ReadAll(chunked))), "413", "8 MiB")
	p.wantKeys(0)

	p.want(204, "PUT /v1/kv/k", largest)
	p.wantValue("k", largest)
}

func TestPagesListAPrefixOnceAndInOrder(t *testing.T) {
	p := newPort(t)
	ops := []kv.Op{kv.PutOp("p", nil), kv.PutOp("q", nil)}
	var want []string
	for i := range 256 {
		want = append(want, "p/"+everyByte()[i:i+1])
		ops = append(ops, kv.PutOp(want[i], []byte(want[i])))
	}
	must(p.db.Batch(t.Context(), ops))

	either := func(text *string, bytes []byte) string {
		if text != nil {
			return *text
		}
		return string(bytes)
	}
	for limit, wantPages := range map[string]int{"": 3, "&limit=64": 4, "&limit=1000": 1, "&reverse=true": 3} {
		var got []string
		pages := 0
		for cursor := ""; pages == 0 || cursor != ""; pages++ {
			page := decode[listing](t, p.want(200, "GET /v1/kv?prefix=p/&cursor="+cursor+limit, ""))
			for _, c := range page.Cells {
				got = append(got, either(c.Key, c.KeyBase64))
				if value := either(c.Value, c.ValueBase64); value != got[len(got)-1] || c.Version == 0 {
					t.Errorf("%q is listed with %q at version %d", got[len(got)-1], value, c.Version)
				}
			}
			cursor = page.Next
		}
		if limit == "&reverse=true" {
			slices.Reverse(got)
		}
		if !slices.Equal(got, want) || pages != wantPages {
			t.Errorf("%q: %d pages listed %q", limit, pages, got)
		}
	}
	wantIn(t, p.want(200, "GET /v1/kv?prefix=none", "").text, `{"cells":[]}`)
}

func TestLargeValuesEndAPageEarly(t *testing.T) {
	p := newPort(t)
	for _, key := range []string{"a", "b"} {
		must(p.db.Put(t.Context(), key, []byte(strings.Repeat("v", maxPageBytes+1))))
	}
	if page := decode[listing](t, p.want(200, "GET /v1/kv", "")); len(page.Cells) != 1 || page.Next == "" {
		t.Errorf("the page has %d cells and the cursor %q", len(page.Cells), page.Next)
	}
	if page := decode[listing](t, p.want(200, "GET /v1/kv?values=false", "")); len(page.Cells) != 2 || page.Cells[0].Value != nil {
		t.Errorf("the page of keys has %d cells, or a value", len(page.Cells))
	}
}

func TestAWriteInDoubtIsNeverCalledSafeToRepeat(t *testing.T) {
	if got := httpErrorOf(errors.Join(kv.ErrClosed, kv.ErrUnknownOutcome)); got.status != http.StatusGatewayTimeout {
		t.Errorf("got %+v", got)
	}
}

func FuzzTagsMatchOnlyTheVersionsThatTheyName(f *testing.F) {
	for _, seed := range []string{`*`, `"7"`, `W/"7", "8"`, `"007"`, `"a,b"`, `"`, `"99999999999999999999"`, `, ,`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, header string) {
		set, _ := parseTags([]string{header}, true)
		for _, v := range set.versions {
			if !strings.Contains(header, strconv.Quote(fmt.Sprint(v))) {
				t.Errorf("%q matches version %d", header, v)
			}
		}
		if set.has(0) {
			t.Errorf("%q matches an absent key", header)
		}
	})
}

func FuzzAnAcceptedQueryHasAKeyAndATimeoutInBounds(f *testing.F) {
	for _, seed := range []string{"key=%ff&ttl=1.5", "key=k&timeout=0", "key=k&expires=2030-01-02T15:04:05+02:00", "a;b", "key=k&ttl=."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, query string) {
		r := &request{Request: &http.Request{URL: &url.URL{RawQuery: query}}, timeout: defaultCallTimeout}
		if r.parseQuery([]string{"key", "ttl", "expires"}) != nil {
			return
		}
		if r.key == "" || len(r.key) > kv.MaxKeyBytes || r.timeout <= 0 || r.timeout > maxCallTimeout {
			t.Errorf("%q gives the key %q and the timeout %v", query, r.key, r.timeout)
		}
		if opts, err := r.expiry(); err == nil && (len(opts) == 1) != (r.query.Has("ttl") || r.query.Has("expires")) {
			t.Errorf("%q gives %d expiries", query, len(opts))
		}
	})
}
