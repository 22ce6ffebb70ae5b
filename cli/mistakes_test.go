package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func utf16(text string) string {
	encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

func TestARepeatedFlagIsUsedInFullOrRefused(t *testing.T) {
	u := newUser(t)
	u.ok("put", "a", "1", "--dir", "b")
	u.fails(2, "given twice", "put", "k", "v", "--dir", "x", "--dir", "y")
	u.fails(2, "given twice", "del", "--prefix", "x", "--prefix", "a", "--dir", "b")
	u.fails(2, "given twice", "serve", "--http", "127.0.0.1:0", "--http", "localhost:0", "--timeout", "1ns")
	u.fails(2, "no database in mis,typed", "recover", "--force", "--dir", "mis,typed", "--dir", "b")

	live, dead := u.serve("--dir", "b"), u.serve("--dir", "c")
	dead.stop()
	u.prints("1", "get", "a", "--addr", live.field("addr"), "--addr", dead.field("addr"))
	joined := u.serve("--dir", "d", "--join", live.field("addr"), "--join", dead.field("addr"))
	u.prints("1", "get", "a", "--addr", joined.field("addr"))
}

func TestHelpBesideArgumentsIsNoSuccess(t *testing.T) {
	u := newUser(t)
	for _, line := range []string{"put k -h", "put k v --help", "put -h v", "del k -h", "add k -h", "backup f -h", "help put k v"} {
		u.fails(2, "nothing was done", strings.Fields(line)...)
	}
	u.ok("put", "k", "--", "-h")
	u.prints("-h", "get", "k")
}

func TestNumbersAreDecimal(t *testing.T) {
	u := newUser(t)
	var table strings.Builder
	for i := range 12 {
		fmt.Fprintf(&table, "%d,v\n", i)
	}
	u.piping(table.String()).ok("import", "-", "--no-header")
	u.prints("10\n", "scan", "--count", "--limit", "010")
	u.fails(2, "in decimal", "scan", "--limit", "0x10")
	for version := uint64(0); version < 10; { // Below 8, octal and decimal agree.
		version = decode[struct{ Version uint64 }](u, "put", "k", "v").Version
		u.ok("put", "k", "w", "--if-version", fmt.Sprint("0", version))
	}
}

func TestAKeyWithAZeroByteIsNotListedAsTwo(t *testing.T) {
	u := newUser(t)
	u.piping(`put "a\x00b" v`).ok("txn")
	u.fails(2, "zero byte", "scan", "--null")
}

func TestExportsOfEtcdAndConsulAreDecoded(t *testing.T) {
	u := newUser(t)
	u.ok("import", u.write("consul.json", "[\n\t{\n\t\t\"key\": \"db/host\",\n\t\t\"flags\": 0,\n\t\t\"value\": \"cGcx\"\n\t}\n]\n"))
	u.piping(`{"header":{"revision":9},"kvs":[{"key":"ZGIvcG9ydA==","create_revision":4,"mod_revision":9,"version":2,"value":"NTQzMg=="}],"count":1}`).ok("import", "-")
	u.piping(`{"key":"db/user","value":"YWRh"}`).ok("import", "-", "--format", "consul")
	u.prints("db/host\tpg1\ndb/port\t5432\ndb/user\tada\n", "scan")
}

func TestACutUTF16FileStoresNothingAltered(t *testing.T) {
	u := newUser(t)
	file := utf16("key,value\r\na,whole\r\nb,cut short")
	u.fails(2, "line 3", "import", u.write("cut.csv", file[:len(file)-1]))
	u.prints("a\twhole\n", "scan")
}

func TestSecretsAndScriptsAreReadAsPowerShellSavesThem(t *testing.T) {
	u := newUser(t)
	secret := u.ok("secret")
	u.prints(u.ok("token", "--secret-file", u.write("plain", secret)), "token", "--secret-file", u.write("wide", utf16(secret)))
	u.piping(utf16("put k é\r\nget k\r\n")).prints("k\té\n", "txn")
}
