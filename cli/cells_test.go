package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pogokv/pogokv/kv"
)

type line struct {
	Key, Value string
	Version    uint64
	Expires    time.Time
}

func everyByte(times int) string {
	all := make([]byte, 256)
	for i := range all {
		all[i] = byte(i)
	}
	return strings.Repeat(string(all), times)
}

func TestValuesComeBackByteForByte(t *testing.T) {
	u := newUser(t)
	for _, value := range []string{everyByte(400), "a", "a\n", "a\r\nb\n\n", strings.Repeat("x", kv.MaxValueBytes)} {
		u.piping(value).prints("", "put", "k")
		u.prints(value, "get", "k")
	}
}

func TestAnEmptyValueIsNotAMissingKey(t *testing.T) {
	u := newUser(t)
	u.piping("unread").ok("put", "e", "")
	u.ok("put", "piped")
	u.prints("", "get", "e")
	u.prints("e\t\npiped\t\n", "scan")
	u.fails(1, `key not found: "absent"`, "get", "absent")
	if out := u.ok("get", "e", "--json"); !strings.Contains(out, `"value":""`) {
		t.Errorf("the empty value is printed as %s", out)
	}
}

func TestDashesAndLateFlags(t *testing.T) {
	u := newUser(t)
	u.ok("put", "n", "-1")
	u.ok("put", "--", "-k", "-v")
	u.ok("put", "h", "-")
	u.prints("-v", "get", "--", "-k")
	u.prints("-", "get", "h")
	u.prints("-4\n", "add", "n", "-3")
	u.fails(2, `surplus argument "extra"`, "put", "k", "v", "extra")
	u.prints("-k\t-v\nh\t-\nn\t-4\n", "scan")

	u.ok("put", "k", "v", "--ttl", "1h")
	u.ok("put", "k", "w", "--keep-ttl")
	if left := time.Until(decode[line](u, "get", "k").Expires); left < 50*time.Minute || left > time.Hour {
		t.Errorf("an hour's ttl has %v left", left)
	}
}

func TestConditionsExitWithThree(t *testing.T) {
	u := newUser(t)
	first := fmt.Sprint(decode[line](u, "put", "k", "1", "--if-absent").Version)
	u.fails(3, "condition failed", "put", "k", "2", "--if-absent")
	u.ok("put", "k", "3", "--if-version", first)
	u.fails(3, "condition failed", "put", "k", "4", "--if-version", first)
	u.fails(3, "condition failed", "del", "k", "--if-version", first)
	u.fails(3, "condition failed", "put", "other", "5", "--if-exists")
	u.prints("k\t3\n", "scan")
}

func TestBadUsageIsRefusedBeforeAnythingIsMade(t *testing.T) {
	u := newUser(t)
	for cause, args := range map[string][]string{
		`unknown flag "--tll"`:      {"put", "k", "v", "--tll", "1s"},
		`unknown command "set"`:     {"set", "k", "v"},
		"KEY is missing":            {"put"},
		"the key is empty":          {"put", "", "v"},
		"the limit is 4096":         {"put", strings.Repeat("k", kv.MaxKeyBytes+1), "v"},
		`invalid value "5"`:         {"put", "k", "v", "--ttl", "5"},
		"--timeout: it takes a num": {"get", "k", "--timeout", "5"},
		"it takes a whole number":   {"scan", "--limit", "ten"},
		"must be positive":          {"put", "k", "v", "--ttl", "0s"},
		"one condition":             {"put", "k", "v", "--if-absent", "--if-version", "1"},
		"both given":                {"put", "k", "v", "--dir", "data", "--addr", "127.0.0.1:1"},
		"--dir is empty":            {"put", "k", "v", "--dir", ""},
		"is not an address":         {"put", "k", "v", "--addr", "localhost"},
		"not a 64-bit integer":      {"add", "k", "1.5"},
		"give --all":                {"del", "--prefix", ""},
		"only one of them":          {"del", "k", "--prefix", "p"},
		"no steps":                  {"txn"},
		"nothing.csv":               {"import", "nothing.csv"},
		"--placement is on or off":  {"serve", "--placement", "no"},
		"--floor must be more":      {"serve", "--floor", "0"},
		"go together":               {"serve", "--tls-cert", "c"},
		"holds no secret":           {"serve", "--secret-file", u.write("empty", "\n")},
	} {
		u.fails(2, cause, args...)
	}
	u.piping(strings.Repeat("x", kv.MaxValueBytes+1)).fails(2, "8 MiB", "put", "k")
	u.wantAbsent("data")
}

func TestAMistypedDirectoryIsNotAnEmptyDatabase(t *testing.T) {
	u := newUser(t)
	for _, args := range [][]string{{"get", "k"}, {"scan"}, {"export"}, {"del", "k"}, {"status"}, {"check"}, {"backup", "b"}} {
		u.fails(2, "no database in "+u.dir, args...)
	}
	if entries, _ := os.ReadDir(u.home); len(entries) > 0 {
		t.Errorf("reading made %v", entries)
	}
	u.fails(2, "is a file", "put", "k", "v", "--dir", u.write("file", ""))
	u.fails(2, "no database", "get", "k", "--dir", ".")

	// Nobody can mistype the default.
	byDefault := u.with("KV_DIR=")
	byDefault.fails(1, "no database", "get", "k")
	byDefault.prints("0\n", "scan", "--count")
	byDefault.ok("put", "k", "v")
	u.prints("v", "get", "k", "--dir", filepath.Join(u.home, "pogokv"))
}

func TestScanAndDeleteCrossPages(t *testing.T) {
	u := newUser(t)
	var table, keys strings.Builder
	for i := range 9000 {
		fmt.Fprintf(&table, "p/%04d,%d\n", i, i)
		fmt.Fprintf(&keys, "p/%04d\n", i)
	}
	u.piping(table.String()+"p0,next\n").ok("import", "-", "--no-header")
	u.prints(keys.String(), "scan", "p/", "--keys")
	u.prints("p/0010\t10\np/0011\t11\n", "scan", "p/", "--after", "p/0009", "--limit", "2")
	u.prints("p/0008\t8\np/0007\t7\n", "scan", "p/", "--reverse", "--after", "p/0009", "--limit", "2")
	u.prints("9001\n", "scan", "--count")
	u.prints("p0\x00", "scan", "p0", "--null")
	u.prints("{\"count\":5000}\n", "scan", "--count", "--limit", "5000", "--json")
	u.prints("{\"deleted\":1}\n", "del", "p/0000", "absent", "--json")
	u.prints("{\"deleted\":8999}\n", "del", "--prefix", "p/", "--json")
	u.prints("p0\tnext\n", "scan")
	u.ok("del", "--all")
	u.prints("", "scan")
}

func TestControlCharactersAreNeverPrintedRaw(t *testing.T) {
	u := newUser(t)
	const key = "a\x1b[2J\u009b\n\x7f"
	u.ok("put", key, "\tv")
	u.prints(`"a\x1b[2J\u009b\n\x7f"`+"\t"+`"\tv"`+"\n", "scan")
	for _, out := range []string{
		u.ok("export"), u.ok("where", key), u.ok("where", key, "--json"),
		u.fails(1, "not found", "get", key+"x"), u.fails(3, "condition", "put", key, "v", "--if-absent"),
		u.fails(2, "no database", "scan", "--dir", "\x7f\u009b"),
	} {
		if strings.ContainsAny(out, "\x1b\u009b\x7f") {
			t.Errorf("printed %q", out)
		}
	}
}

func TestATransactionIsAllOrNothing(t *testing.T) {
	u := newUser(t)
	u.piping("if a absent\nput a 10\nput 'b c' \"x\\n\" ttl 1h\nadd a -3\nget 'b c'\nget none\n").
		prints("a\t7\nb c\t\"x\\n\"\nnone\n", "txn")
	u.piping("del 'b c'\nif a = 8\n").fails(3, `line 2: condition failed: "a" is "7"`, "txn")
	u.piping("del a\nadd 'b c' 1\n").fails(2, "line 2", "txn")
	u.piping("add a 9223372036854775807\n").fails(2, "overflow", "txn")
	u.piping("del a\nset a 1\n").fails(2, "line 2: unknown step", "txn")
	version := decode[line](u, "get", "a").Version
	u.piping(fmt.Sprintf("if a version %d\nif a != 8\nif 'b c' exists\nget a\n", version)).
		prints(fmt.Sprintf(`{"key":"a","value":"7","version":%d}`+"\n", version), "txn", "--json")
}
