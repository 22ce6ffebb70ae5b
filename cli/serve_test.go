package cli_test

import (
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
)

func TestOneNodeAnswersOnEveryPort(t *testing.T) {
	u := newUser(t)
	u.ok("put", "k", "directory")
	node := u.with("KV_NAME=alpha", "KV_ZONE=east", "KV_FLOOR=", "KV_LEASE=", "KV_INSECURE=", "KV_DIR=node", "KV_HTTP=127.0.0.1:0").serve("--redis", "127.0.0.1:0", "--zone", "west")
	addr := node.field("addr")
	u.ok("put", "k", "node", "--addr", addr)
	byVariable := u.with("KV_ADDR=" + addr)
	byVariable.prints("node", "get", "k")
	byVariable.prints("directory", "get", "k", "--dir", u.dir)
	if n := decode[kv.Status](byVariable, "status").Nodes[0]; n.Name != "alpha" || node.field("name") != n.Name || n.Zone != "west" || n.Addr != addr {
		t.Errorf("the node is %+v", n)
	}

	reply, err := http.Get("http://" + node.field("http") + "/v1/kv/k")
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	if body, _ := io.ReadAll(reply.Body); string(body) != "node" {
		t.Errorf("HTTP gives %q", body)
	}
	redis, err := net.Dial("tcp", node.field("redis"))
	if err != nil {
		t.Fatal(err)
	}
	defer redis.Close()
	_ = redis.SetDeadline(time.Now().Add(deadline))
	_, _ = io.WriteString(redis, "GET k\r\nQUIT\r\n")
	if got, _ := io.ReadAll(redis); string(got) != "$4\r\nnode\r\n+OK\r\n" {
		t.Errorf("Redis gives %q", got)
	}

	u.fails(6, addr, "serve", "--listen", addr)
	u.fails(6, "--redis", "serve", "--listen", "127.0.0.1:0", "--redis", addr)
	node.stop()
	u.prints("node", "get", "k", "--dir", "node")
}

func TestUnreachableIsNotAbsent(t *testing.T) {
	u := newUser(t)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	u.fails(4, silent.Addr().String(), "get", "k", "--addr", silent.Addr().String(), "--timeout", "200ms")
	node := u.serve()
	node.stop()
	u.fails(4, node.field("addr"), "put", "k", "v", "--addr", node.field("addr"))
}

func TestASecretAndItsTokens(t *testing.T) {
	u := newUser(t)
	u.ok("secret", "secret")
	u.wantPrivate("secret")
	u.fails(2, "exists", "secret", "secret")
	u.write("wrong", u.ok("secret"))
	u.write("reader", u.ok("token", "--secret-file", "secret", "--read-only"))
	writer := u.with("KV_SECRET_FILE=secret").ok("token")

	node := u.serve("--secret-file", "secret")
	u.ok("put", "by the socket", "1")
	u = u.with("KV_ADDR=" + node.field("addr"))
	u.with("KV_TOKEN="+writer).ok("put", "k", "v")
	u.prints("v", "get", "k", "--token-file", "reader")
	u.piping("get k").prints("k\tv\n", "txn", "--token-file", "reader")
	u.with("KV_TOKEN="+writer).fails(6, "denied", "put", "k", "w", "--token-file", "reader")
	u.with("KV_TOKEN="+writer).fails(6, "denied", "floor", "1")
	u.with("KV_TOKEN="+writer).ok("floor", "1", "--secret-file", "secret")
	u.fails(6, "denied", "get", "k")
	u.fails(6, "denied", "get", "k", "--secret-file", "wrong")
	node.stop()
	if strings.Contains(node.String(), strings.TrimSpace(u.read("secret"))) {
		t.Error("the secret is in the log")
	}
}

func TestAClusterGrowsShrinksAndIsRecovered(t *testing.T) {
	u := newUser(t)
	u.ok("put", "k", "v", "--dir", "a")
	a := u.serve("--dir", "a", "--name", "a")
	b := u.serve("--dir", "b", "--name", "b", "--join", a.field("addr"))
	c := u.serve("--dir", "c", "--name", "c", "--join", a.field("addr"))
	u = u.with("KV_ADDR=" + c.field("addr"))
	u.ok("floor", "3")
	if l := decode[kv.Location](u, "where", "k"); len(l.Floor) != 3 {
		t.Errorf("the key is at %+v", l)
	}
	if out := u.ok("status"); !strings.Contains(out, "3 nodes, floor 3") || !strings.Contains(out, "LIVE") {
		t.Errorf("status says:\n%s", out)
	}
	u.fails(2, "the members are", "node", "remove", "d")
	u.fails(2, "floor", "node", "remove", "c")
	u.ok("floor", "2")
	u.prints(`{"name":"c","removed":true}`+"\n", "node", "remove", c.field("addr"), "--json")
	if log := c.exits(6).stderr.String(); !strings.Contains(log, "removed") {
		t.Errorf("the node does not say why it stopped:\n%s", log)
	}

	u = u.with("KV_ADDR=" + a.field("addr"))
	u.prints("2\n", "floor")
	b.kill()
	u.fails(4, "unavailable", "get", "k", "--quorum", "--timeout", "2s")
	if out := u.ok("status"); !strings.Contains(out, "down") || strings.Contains(out, "No problems") {
		t.Errorf("without a quorum, status says:\n%s", out)
	}
	a.stop()
	u.fails(2, "may lose acknowledged writes", "recover", "a")
	u.ok("recover", "--dir", "a", "--force")
	u.prints("v", "get", "k", "--addr", u.serve("--dir", "a").field("addr"))
}

func TestABackupRestoresWholeOrNotAtAll(t *testing.T) {
	u := newUser(t)
	u.piping("a,1\nb,2\n").ok("import", "-", "--no-header")
	watch := u.start("watch").awaits("synced")
	if info := decode[kv.BackupInfo](u, "backup", "b.kvb"); info.Cells != 2 {
		t.Errorf("the backup is %+v", info)
	}
	u.wantPrivate("b.kvb")
	u.ok("check")
	u.ok("compact")
	watch.stop()

	good := u.read("b.kvb")
	u.fails(2, "no database", "backup", "b.kvb", "--dir", "mistyped")
	if left, _ := filepath.Glob(filepath.Join(u.home, ".kv-*")); u.read("b.kvb") != good || len(left) > 0 {
		t.Errorf("a failed backup changed the last one, or left %v", left)
	}
	u.fails(2, "Nothing was restored", "restore", u.write("cut", good[:len(good)-3]), "--dir", "new")
	u.fails(2, "data", "restore", "b.kvb")
	restore := u.piping(u.ok("backup", "-")).start("restore", "-", "--dir", "new").exits(0)
	if said := restore.stderr.String(); !strings.Contains(said, "survival goal is region") {
		t.Errorf("restore does not say what a backup lacks: %s", said)
	}
	u.prints("a\t1\nb\t2\n", "scan", "--dir", "new")
}

func TestCheckFindsAnAlteredValue(t *testing.T) {
	u := newUser(t)
	u.ok("put", "k", "an unmistakable value")
	if report := decode[kv.CheckReport](u, "check"); report.Cells != 1 || len(report.Problems) > 0 {
		t.Errorf("a sound directory gives %+v", report)
	}
	altered := strings.ReplaceAll(u.read("data/cells.db"), "unmistakable", "Unmistakable")
	if err := os.WriteFile(filepath.Join(u.dir, "cells.db"), []byte(altered), 0o600); err != nil {
		t.Fatal(err)
	}
	if out := u.start("check").exits(6).stdout.String(); !strings.Contains(out, "checksum") {
		t.Errorf("check says:\n%s", out)
	}
	u.fails(6, "damaged", "get", "k")
}
