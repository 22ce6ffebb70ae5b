package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pogokv/pogokv/kv"
)

func TestAnExportImportsBackByteForByte(t *testing.T) {
	u := newUser(t)
	for _, key := range []string{"foo", "foo/", "foo//bar", "./x"} {
		u.ok("put", key, " "+key+"\r\n")
	}
	u.piping(`put "\xff\x00" "\xfe"` + "\nput empty ''\nput timed v ttl 1h\n").ok("txn")
	u.piping(everyByte(4)).ok("put", "bytes")
	export := u.ok("export")
	u.prints(export, "scan", "--json")

	other := u.with("KV_DIR=other")
	other.prints(`{"expired":0,"records":8}`+"\n", "import", u.write("dump", export), "--json")
	versions := regexp.MustCompile(`,"version":\d+`)
	if got := other.ok("export"); versions.ReplaceAllString(got, "") != versions.ReplaceAllString(export, "") {
		t.Errorf("exported\n%s\nand imported\n%s", export, got)
	}
	if !strings.Contains(export, `"key_base64":"/wA=","value_base64":"/g=="`) || !strings.Contains(export, `"expires":"`) {
		t.Errorf("the export is %s", export)
	}

	cut := u.with("KV_DIR=cut")
	message := cut.fails(2, "dump.jsonl: line 8: the file ends inside", "import", u.write("dump.jsonl", export[:len(export)-5]))
	if !strings.Contains(message, "7 records applied") {
		t.Errorf("the message does not say how much was applied: %s", message)
	}
	cut.prints("7\n", "scan", "--count")
}

func TestImportReadsASpreadsheet(t *testing.T) {
	u := newUser(t)
	file := u.write("people.csv", "\ufeffStaff list;;\r\n\r\nID;Name;Room\r\n007;\"Bond; James\";1\r\n;;\r\n8; Ada ;2\r\n8;Grace ;3\r\n")
	u.fails(2, "give --key-column and --value-column", "import", file)
	u.ok("import", file, "--key-column", "id", "--value-column", "name", "--dry-run")
	u.wantAbsent("data")
	u.ok("import", file, "--key-column", "id", "--value-column", "name")
	u.prints("007\tBond; James\n8\tGrace \n", "scan")
}

func TestImportStopsAtARecordPastALimit(t *testing.T) {
	u := newUser(t)
	table := "key\tvalue\na\t1\n" + strings.Repeat("k", kv.MaxKeyBytes+1) + "\t2\nb\t3\n"
	u.piping(table).fails(2, "standard input: line 3: too large", "import", "-")
	u.prints("a\t1\n", "scan")
}

func TestExportsOfEveryReleaseImport(t *testing.T) {
	u := newUser(t)
	exports, err := filepath.Glob("../kv/testdata/v*/export.jsonl")
	if err != nil || len(exports) == 0 {
		t.Fatal("no release is pinned", err)
	}
	versions := regexp.MustCompile(`,"version":\d+`) // An import gives new ones.
	for i, path := range exports {
		export, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		u := u.with(fmt.Sprint("KV_DIR=release", i))
		u.ok("import", u.write("export.jsonl", string(export)))
		if got, want := versions.ReplaceAllString(u.ok("export"), ""), versions.ReplaceAllString(string(export), ""); got != want {
			t.Errorf("%s comes back as\n%s", path, got)
		}
	}
}
