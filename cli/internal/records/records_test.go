package records

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

// readAll returns the records as "key=value@expiry;", and the notes.
func readAll(r io.Reader, o Options) (got, notes string, err error) {
	o.Note = func(text string) { notes += text + "\n" }
	reader, err := NewReader(r, o)
	for err == nil {
		var rec Record
		if rec, err = reader.Next(); err == nil {
			got += rec.Key + "=" + string(rec.Value)
			if !rec.Expires.IsZero() {
				got += "@" + rec.Expires.UTC().Format(time.RFC3339Nano)
			}
			got += ";"
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return got, notes, err
}

func utf16Of(order unicode.Endianness, mark unicode.BOMPolicy, s string) string {
	out, _ := unicode.UTF16(order, mark).NewEncoder().String(s)
	return out
}

const (
	etcdKV       = `{"key":"YQ==","create_revision":2,"mod_revision":2,"version":1,"value":"MQ=="}`
	etcdResponse = `{"header":{"cluster_id":1,"revision":3},"kvs":[` + etcdKV + `,{"key":"/w==","create_revision":3,"mod_revision":3,"version":1,"lease":77}],"count":2}`
	consulEntry  = `{"key":"a","flags":0,"value":"MQ=="}`
)

var utf16Table = utf16Of(unicode.LittleEndian, unicode.UseBOM, "key,value\r\na,1\r\nb,x")

var goodFiles = []struct {
	name, text string
	options    Options
	want, note string
}{
	{name: "empty"},
	{name: "header alone", text: "key,value\n"},
	{name: "plain", text: "key,value\na,1\nb,2", want: "a=1;b=2;"},
	{name: "CRLF and a mark", text: "\ufeffkey,value\r\na,é\r\n", want: "a=é;"},
	{name: "CR", text: "key,value\ra,1\rb,2\r", want: "a=1;b=2;"},
	{name: "UTF-16", text: utf16Of(unicode.LittleEndian, unicode.UseBOM, "key\tvalue\r\na\t日本\r\n"), want: "a=日本;"},
	{name: "UTF-16 big-endian JSON", text: utf16Of(unicode.BigEndian, unicode.UseBOM, `{"key":"a","value":"😀"}`), want: "a=😀;"},
	{name: "named encoding", text: "key,value\na,caf\xe9\n", options: Options{Encoding: "windows-1252"}, want: "a=café;"},
	{name: "semicolons", text: "Key;VALUE\na;1,5\n", want: "a=1,5;"},
	{name: "sep line", text: "sep=;\nkey;value\na;1\n", want: "a=1;", note: "skipped 1 line"},
	{name: "title", text: "Our \"keys, 2030\n,,\n\nvalue,key,notes\n1,a,x\n", want: "a=1;", note: "above the header on line 4"},
	{name: "blank rows", text: "key,value\n\n,\na,1\n  \n\"\",\"\"\nb,\n", want: "a=1;b=;"},
	{name: "never retyped", text: "key,value\n007,1.50\n a , TRUE \nf,=1+1\n", want: "007=1.50; a = TRUE ;f==1+1;"},
	{name: "quotes", text: "\"key\",\"value\"\n\"a,b\",\"x\r\n\"\"y\"\"\"\nc,5\" nail\n", want: "a,b=x\r\n\"y\";c=5\" nail;"},
	{name: "trailing delimiter", text: "key,value,\na,1,\nb,2\n", want: "a=1;b=2;"},
	{name: "unnamed index column", text: ",key,value\n0,a,1\n", want: "a=1;"},
	{name: "zone with no colon", text: "key,value,expires\na,1,2030-01-02T03:04:05.5+0100\n", want: "a=1@2030-01-02T02:04:05.5Z;"},
	{name: "space after the delimiter", text: "key, value\na, 1\n", want: "a= 1;", note: "padded with spaces"},
	{name: "no quotes", text: "key\tvalue\na\t\"x\" y\n", options: Options{NoQuotes: true}, want: `a="x" y;`},
	{name: "no header", text: "a;1\nb;2\n", options: Options{NoHeader: true}, want: "a=1;b=2;"},
	{name: "numbered columns", text: "x,1\ta\n", options: Options{NoHeader: true, Format: TSV, KeyColumn: "2", ValueColumn: "1"}, want: "a=x,1;"},
	{name: "table with base64 and expiry", text: "key_base64,value,expires\n/w==,v,2030-01-02 03:04:05+01:00\nYQ==,w,\n", want: "\xff=v@2030-01-02T02:04:05Z;a=w;"},
	{
		name: "an unrelated expires column", text: "id,name,expires\n1,Ada,2001-01-01T00:00:00Z\n",
		options: Options{KeyColumn: "ID", ValueColumn: "name"}, want: "1=Ada;", note: `not imported: ["expires"]`,
	},
	{name: "JSON Lines", text: "{\"key\":\"a\",\"value\":\"\",\"version\":3}\r\n\r\n{\"Value\":\"}\\\"\\ud83d\\ude00\",\"KEY\":\"b\",\"expires\":null}", want: "a=;b=}\"😀;"},
	{name: "JSON array", text: "[\n {\n  \"key\": \"a\",\n  \"value\": \"1\"\n },\n {\"key\":\"b\",\"value\":\"2\"}\n]\n", want: "a=1;b=2;"},
	{name: "JSON never retyped", text: `{"key":12345678901234567890,"value":1.50} {"key":"o","value":{"a": [1, "x"]}}`, want: `12345678901234567890=1.50;o={"a": [1, "x"]};`},
	{name: "joined JSON files", text: "\ufeff{\"key\":\"a\",\"value\":\"1\"}\n\ufeff{\"key\":\"b\",\"value\":\"2\"}\n", want: "a=1;b=2;"},
	{name: "other fields", text: `{"id":"a","doc":"1","ttl":5}`, options: Options{KeyColumn: "id", ValueColumn: "doc"}, want: "a=1;", note: `"ttl" is not imported`},
	{name: "quoted spaces", text: "key,value\n\" \",\"\"\n", want: " =;"},
	{name: "a null beside base64", text: `{"key":"a","value":null,"value_base64":"MQ=="}`, want: "a=1;"},
	{name: "a real U+FFFD in UTF-16", text: utf16Of(unicode.LittleEndian, unicode.UseBOM, "key,value\na,\ufffd\n"), want: "a=\ufffd;"},
	{name: "a real U+FFFD in UTF-8", text: "\ufeffkey,value\na,\ufffd\n", want: "a=\ufffd;"},
	{name: "etcd", text: etcdResponse, want: "a=1;\xff=;", note: "export of etcd"},
	{name: "etcd by name", text: `{"kvs":[{"key":"YQ==","value":"MQ=="}]}`, options: Options{Format: Etcd}, want: "a=1;"},
	{name: "etcd's array", text: "[" + etcdKV + "]", want: "a=1;"},
	{name: "etcd's records", text: etcdKV + "\n" + etcdKV, want: "a=1;a=1;"},
	{name: "etcd with no keys", text: `{"header":{"revision":1}}` + "\n" + etcdResponse, want: "a=1;\xff=;"},
	{name: "etcd sorted and indented", text: "{\n \"count\": 9,\n \"header\": {},\n \"kvs\": [\n" + etcdKV + "\n ],\n \"more\": true\n}\n", want: "a=1;", note: "more keys"},
	{name: "etcd with a lease", text: etcdResponse, want: "a=1;\xff=;", note: "no expiry"},
	{name: "etcd as written", text: etcdKV, options: Options{Format: JSONLines}, want: "YQ===MQ==;"},
	{name: "a field named kvs", text: `{"key":"a","kvs":[1],"value":"1"}`, want: "a=1;"},
	{name: "Consul", text: `[{"key":"d/","flags":0,"value":""},{"key":"d/a","flags":42,"value":"MQ=="}]`, want: "d/=;d/a=1;", note: `"flags" is not imported`},
	{name: "Consul's API", text: `[{"LockIndex":0,"Key":"a","Flags":0,"Value":null,"CreateIndex":5,"ModifyIndex":5}]`, want: "a=;"},
	{name: "Consul through another tool", text: `[{"flags":"0","key":"a","value":"MQ=="}]`, want: "a=1;"},
	{name: "Consul by name", text: consulEntry, options: Options{Format: Consul}, want: "a=1;"},
	{name: "flags, and no base64", text: `[{"key":"a","flags":0,"value":"red"},{"key":"b","flags":0,"value":"blue"}]`, want: "a=red;b=blue;"},
	{name: "an escaped backslash", text: `{"key":"a","value":"\\ud800\ufffd"}`, want: "a=\\ud800\ufffd;"},
}

func TestFilesAreReadAsPeopleSaveThem(t *testing.T) {
	for _, c := range goodFiles {
		got, notes, err := readAll(strings.NewReader(c.text), c.options)
		if err != nil || got != c.want || !strings.Contains(notes, c.note) {
			t.Errorf("%s: got %q, %v, with notes %q; want %q", c.name, got, err, notes, c.want)
		}
	}
}

const goodLine = `{"key":"a","value":"1"}` + "\n"

var badFiles = []struct {
	text    string
	options Options
	line    int
	cause   string
}{
	{text: "name,email\nAda,a@x\n", line: 1, cause: `only ["name" "email"]; give --key-column`},
	{text: "key,value,Value\n", line: 1, cause: "two columns"},
	{text: "key,value\na,\"x\r\ny\"\r\nb,1,5\n", line: 4, cause: "must be in double quotes"},
	{text: "key,value,\na,1,5\n", line: 2, cause: "must be in double quotes"},
	{text: "key,value\na,1\nTotal\n", line: 3, cause: "1 field where 2"},
	{text: "key,value\na,\"cut", line: 2, cause: "never closed"},
	{text: "key\tvalue\na\t\"x\" y\n", line: 2, cause: "--no-quotes"},
	{text: "key,value\n,1\n", line: 2, cause: "key is empty"},
	{text: "key,value\na,1\n\ufeffkey,value\n", line: 3, cause: "repeats the header"},
	{text: "key,value\na,caf\xe9\n", line: 2, cause: "--encoding"},
	{text: "key,value\na,caf\xe9\n", options: Options{Encoding: "utf-8"}, line: 2, cause: "--encoding"},
	{text: "key,value,expires\na,1,01/02/2030\n", line: 2, cause: "RFC 3339"},
	{text: "key,value\na,1\n", options: Options{ExpiresColumn: "until"}, line: 1, cause: `no column "until"`},
	{text: "a;1,5\n", options: Options{NoHeader: true}, line: 1, cause: "--delimiter"},
	{text: "a\n", options: Options{NoHeader: true}, line: 1, cause: "no column 2"},
	{text: utf16Of(unicode.LittleEndian, unicode.IgnoreBOM, "key,value\n"), line: 1, cause: "utf-16le"},
	{text: goodLine + `{"key":"b","val`, line: 2, cause: "cut off"},
	{text: goodLine + "{\"key\":\"b\n" + goodLine, line: 2, cause: "inside a string"},
	{text: "[" + goodLine, line: 2, cause: "cut off"},
	{text: goodLine + "{'key':'b'}", line: 2, cause: "not JSON"},
	{text: goodLine + "b,2", line: 2, cause: "should begin"},
	{text: utf16Table + "y", line: 3, cause: "no character"},
	{text: utf16Table + "\x3d\xd8", line: 3, cause: "no character"},
	{text: utf16Table + "\x00\xdcy\x00\n\x00", line: 3, cause: "no character"},
	{text: utf16Table[2:] + "y", options: Options{Encoding: "utf-16le", NoHeader: true}, line: 3, cause: "no character"},
	{text: "key,value\na,\x93\xfa\x96", options: Options{Encoding: "shift_jis"}, line: 2, cause: "no character"},
	{text: "\ufeffkey,value\na,\xff", line: 2, cause: "not UTF-8"},
	{text: `{"key":"a","value":"1","value":null}`, line: 1, cause: "twice"},
	{text: `{"key":"a","value_base64":1234}`, line: 1, cause: "not a string"},
	{text: consulEntry, line: 1, cause: "--format"},
	{text: "[" + consulEntry + ",\n" + `{"key":"b","flags":0,"value":"M!=="}]`, line: 2, cause: "damaged"},
	{text: goodLine + etcdResponse, line: 2, cause: "format jsonl, and this one is not"},
	{text: `{"kvs":[{"key":"YQ==","value":"MQ=="}]}`, line: 1, cause: "--format"},
	{text: `{"header":{},"kvs":[` + etcdKV, line: 1, cause: "cut off"},
	{text: `{"header":{},"kvs":[` + etcdKV + `],"cou`, line: 1, cause: "cut off"},
	{text: `{"header":{},"kvs":[],"kvs":[` + etcdKV + `]}`, line: 1, cause: `one array "kvs"`},
	{text: `{"header":{},"count":2}`, line: 1, cause: "--count-only"},
	{text: goodLine, options: Options{Format: Consul}, line: 1, cause: "not base64"},
	{text: `{"key":"a"}`, line: 1, cause: `"value" is missing`},
	{text: `{"key":"a","value":null}`, line: 1, cause: "missing or null"},
	{text: `{"key":"a","key_base64":"Yg==","value":""}`, line: 1, cause: "twice"},
	{text: `{"key":"a","value_base64":"!"}`, line: 1, cause: "not base64"},
	{text: `{"key":"a","value":"\ud800"}`, line: 1, cause: "surrogate"},
	{text: "{\"key\":\"a\",\"value\":\"\\n\xff\"}", line: 1, cause: "not UTF-8"},
	{text: `{"key":"a","value":"","expires":1900000000}`, line: 1, cause: "RFC 3339"},
}

func TestFaultsNameTheLineAndTheCause(t *testing.T) {
	for _, c := range badFiles {
		_, _, err := readAll(strings.NewReader(c.text), c.options)
		if fault, ok := errors.AsType[*Error](err); !ok || fault.Line != c.line || !strings.Contains(fault.Cause, c.cause) {
			t.Errorf("%q: got %v; want line %d: %s", c.text, err, c.line, c.cause)
		}
	}
}

func TestAnEtcdResponseMayBeLongerThanARecord(t *testing.T) {
	file := `{"header":{},"kvs":[` + strings.Repeat(etcdKV+",", 99) + etcdKV + `],"count":100}`
	if got, _, err := readAll(strings.NewReader(file), Options{limit: 2 * len(etcdKV)}); err != nil || got != strings.Repeat("a=1;", 100) {
		t.Errorf("got %q, %v", got, err)
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte{byte(e)}, len(p))), nil
}

func TestAnEndlessRecordIsRefused(t *testing.T) {
	for start, filler := range map[string]endless{"": 'x', "key,value\na,\"": 'x', "key,value\na": ',', `{"key":"`: 'x'} {
		_, _, err := readAll(io.MultiReader(strings.NewReader(start), filler), Options{limit: 1 << 20})
		if _, ok := errors.AsType[*Error](err); !ok {
			t.Errorf("%q gave %v", start, err)
		}
	}
}

func FuzzReader(f *testing.F) {
	for _, c := range goodFiles {
		f.Add(c.text, c.options.NoHeader)
	}
	for _, c := range badFiles {
		f.Add(c.text, c.options.NoHeader)
	}
	f.Fuzz(func(t *testing.T, text string, noHeader bool) {
		_, _, err := readAll(strings.NewReader(text), Options{NoHeader: noHeader})
		if fault, ok := errors.AsType[*Error](err); err != nil && (!ok || fault.Line < 1 || fault.Line > len(text)+1) {
			t.Fatalf("%q gave %v", text, err)
		}
	})
}

func FuzzOtherStoresExportsReadBack(f *testing.F) {
	f.Add([]byte("k"), []byte{})
	f.Add([]byte("\xff\"kvs\":["), []byte("\x00\xfb\xff"))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		key = append([]byte("k"), key...)
		encode := base64.StdEncoding.EncodeToString
		for file, want := range map[string]string{
			fmt.Sprintf(`{"header":{},"kvs":[{"key":%q,"create_revision":1,"mod_revision":1,"value":%q}]}`, encode(key), encode(value)): string(key),
			fmt.Sprintf(`[{"key":%q,"flags":0,"value":%q}]`, encode(key), encode(value)):                                                encode(key),
		} {
			if got, _, err := readAll(strings.NewReader(file), Options{}); err != nil || got != want+"="+string(value)+";" {
				t.Fatalf("%s gave %q, %v", file, got, err)
			}
		}
	})
}

func FuzzWhatIsWrittenReadsBack(f *testing.F) {
	f.Add("k", "", int64(1))
	f.Add("\xff/", "\x00\xfe", int64(1<<63-1))
	f.Add("a,\"b\r\n", "\u2028\x7f\ufffd<&>\U000e0001", int64(1900000000123456789))
	f.Fuzz(func(t *testing.T, key, value string, expires int64) {
		line := NewLine("k"+key, []byte(value))
		line.Expires = time.Unix(0, expires).UTC()
		var file bytes.Buffer
		if err := NewWriter(&file).Write(line); err != nil {
			t.Fatal(err)
		}
		want := "k" + key + "=" + value + "@" + line.Expires.Format(time.RFC3339Nano) + ";"
		if got, _, err := readAll(&file, Options{}); err != nil || got != want {
			t.Fatalf("JSON gave %q, %v; want %q", got, err, want)
		}
		key, value = strings.ToValidUTF8(key, "?"), strings.ToValidUTF8(value, "?")
		quote := strings.NewReplacer(`"`, `""`).Replace
		table := "value,key,other,\n\"" + quote(value) + `","k` + quote(key) + "\",\r\n"
		if got, _, err := readAll(strings.NewReader(table), Options{}); err != nil || got != "k"+key+"="+value+";" {
			t.Fatalf("%q gave %q, %v", table, got, err)
		}
	})
}
