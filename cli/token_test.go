//go:build unix

package cli_test

import (
	"strings"
	"testing"
)

func TestNamedTokensAreMadeListedAndRevokedAndOutliveTheSecret(t *testing.T) {
	u := newUser(t)
	u.ok("secret", "old")
	u.ok("secret", "new")
	ports := freeAddrs(t, 2)
	node := u.serve("--secret-file", "old", "--http", ports[0], "--redis", ports[1])
	u = u.with("KV_ADDR=" + node.field("addr"))
	admin := u.with("KV_SECRET_FILE=old")
	token := strings.TrimSpace(admin.ok("token", "create", "shop", "--prefix", "shop,1/", "--prefix", "cart/"))
	metrics := decode[map[string]string](admin, "token", "create", "prometheus", "--metrics")["token"]
	admin.fails(2, "exists", "token", "create", "shop")
	admin.fails(2, "prefix is empty", "token", "create", "other", "--prefix", "")
	if list := admin.ok("token", "list"); !strings.Contains(list, `"cart/" "shop,1/"`) || strings.Contains(list, token) {
		t.Errorf("the list is:\n%s", list)
	}

	u.write("short", "hunter2\n")
	admin.fails(2, "too short", "rotate", "short")
	admin.ok("rotate", "new")
	admin.fails(6, "denied", "token", "list")
	shop := u.with("KV_TOKEN=" + token)
	shop.ok("put", "cart/1", "v")
	shop.fails(6, "outside the prefixes", "put", "other", "v")
	shop.fails(6, "secret", "token", "create", "mine")
	wantHTTP(t, 200, ports[0], "/metrics", metrics)
	wantHTTP(t, 403, ports[0], "/v1/kv/cart/1", metrics)
	wantHTTP(t, 401, ports[0], "/debug/pprof/heap", strings.TrimSpace(u.read("old")))
	wantHTTP(t, 200, ports[0], "/debug/pprof/heap", strings.TrimSpace(u.read("new")))

	conn := connect(t, ports[1])
	if got := redisLine(conn, "AUTH "+token) + redisLine(conn, "FLUSHALL"); got != "+OK\r\n+OK\r\n" {
		t.Errorf("Redis gave %q", got)
	}
	u.ok("token", "revoke", "shop", "--secret-file", "new")
	shop.fails(6, "revoked", "get", "cart/1")
	node.stop()
	for _, line := range []string{"action=flushall token=shop", `action="rotate the secret" token=secret`} {
		if !strings.Contains(node.stderr.String(), line) {
			t.Errorf("the log lacks %s: %v", line, node)
		}
	}
}
