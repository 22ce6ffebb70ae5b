package trace

import (
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const plain = "client,op,key\n7,get,é\n12,put,b\n7,put,é\n"

func TestAFileIsReadHoweverItWasSaved(t *testing.T) {
	want := Trace{Keys: []string{"é", "b"}, Ops: []Op{{7, 0, false}, {12, 1, true}, {7, 0, true}}}
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(plain, ",", "\t"))
	for _, text := range []string{
		plain, "\ufeff" + plain, wide,
		strings.ReplaceAll(plain, "\n", "\r\n"), strings.ReplaceAll(plain, "\n", "\r"),
		strings.ReplaceAll(plain, ",", " , "), strings.ReplaceAll(plain, "\n", ",,\n,,,,\n \n"),
		"sep=;\nMy \"trace\"\n\n" + strings.ReplaceAll(plain, ",", ";"),
		"\"Key\",note,OP,Client\n\"é\",\"a,\nb\",GET,7.0\nb,,Put,012\né,,put,7",
	} {
		if got, err := Read(strings.NewReader(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q is read as %+v, with the error %v", text, got, err)
		}
	}
}

func TestAFaultIsNamedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"":                             "no header",
		"7,get,a\n":                    "no header",
		"client,op,key\n":              "no operations",
		"client,op,key,key\n":          "line 1: two columns",
		"title\n" + plain + "1,del,a":  `line 6: the op "del"`,
		plain + "ada,get,a":            `line 5: the client "ada"`,
		plain + "1,get,a,b":            "line 5: the header has 3 fields and this row 4",
		plain + "1,ge":                 "line 5: the header has 3 fields and this row 2",
		plain + "1,get,":               "line 5: the key has 0 bytes",
		plain + "1,get,\"a\n2,get,b\n": "line 5: extraneous or missing",
	} {
		if _, err := Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(plain)
	f.Add("x\nkey;op;client\n\"a\";put;1\n;;\n1")
	f.Fuzz(func(t *testing.T, text string) {
		trace, _ := Read(strings.NewReader(text))
		for _, op := range trace.Ops {
			if key := trace.Keys[op.Key]; key == "" || len(key) > maxKey {
				t.Fatalf("the key %q got through", key)
			}
		}
	})
}
