package resp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

var small = Limits{Args: 4, Bytes: 64}

// parse lists the commands and errors in src.
func parse(r *Reader, src io.Reader) (seen []string) {
	for {
		args, err := r.Next()
		switch {
		case errors.Is(err, ErrTooLarge):
			seen = append(seen, "too large")
		case err != nil:
			return append(seen, strings.TrimPrefix(err.Error(), "Protocol error: "))
		case args != nil:
			seen = append(seen, fmt.Sprintf("%q", args))
		case r.Fill(src) != nil:
			return seen
		}
	}
}

var streams = map[string][]string{
	"*2\r\n$3\r\nGET\r\n$0\r\n\r\n*1\r\n$2\r\n\r\n\r\n": {`["GET" ""]`, `["\r\n"]`},
	"*0\r\n*-1\r\n\r\n \nPING\n":                        {`["PING"]`},
	"*2\r\n$1\r\na\r\n$5\r\nab":                         nil,
	`set "a b\x41\n\"\xg" 'c\'\n' ""` + "\r\n":          {`["set" "a bA\n\"xg" "c'\\n" ""]`},
	"a\"b c\" d\r\n":                                    {`["ab c" "d"]`},
	"get \"a\r\n":                                       {"unbalanced quotes in request"},
	"get 'a'b\r\n":                                      {"unbalanced quotes in request"},
	strings.Repeat("a", 64):                             {"too big inline request"},
	"a b c d e\nf\n":                                    {"too large", `["f"]`},
	"*1\r\n$9223372036854775807\r\n":                    {"invalid bulk length"},
	"*1\r\n$-1\r\n":                                     {"invalid bulk length"},
	"*1\r\n$" + strings.Repeat("1", 40):                 {"invalid bulk length"},
	"*1\r\n:1\r\n":                                      {"expected '$', got ':'"},
	"*1\r\n$1\r\nab\r\n":                                {"a bulk string does not end where its length says"},
	"*1\n":                                              {"invalid multibulk length"},
	"*9999999999\r\n":                                   {"invalid multibulk length"},
	"*500000000\r\n":                                    {"too large"},
	"*1\r\n$500000000\r\n":                              {"too large"},
	"*5\r\n" + strings.Repeat("$1\r\na\r\n", 5) + "b\n":                       {"too large", `["b"]`},
	"*2\r\n$99\r\n" + strings.Repeat("DEL keys\n", 11) + "\r\n$1\r\na\r\nb\n": {"too large", `["b"]`},
	"POST / HTTP/1.1\r\n":    {string(ErrHTTP)},
	"DEL /key HTTP/1.1\r\n":  {string(ErrHTTP)},
	"host: localhost\r\n":    {string(ErrHTTP)},
	"\x16\x03\x01\nPING\r\n": {"this port does not use TLS"},
}

func TestStreamsSplitIntoCommands(t *testing.T) {
	for stream, want := range streams {
		if got := parse(&Reader{Limits: small}, strings.NewReader(stream)); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", stream, got, want)
		}
	}
}

func TestMemoryFollowsWhatArrivesAndIsKept(t *testing.T) {
	const size = 4 << 20
	header := fmt.Sprintf("*1\r\n$%d\r\n", size)
	whole := header + strings.Repeat("x", size) + "\r\n"
	for name, c := range map[string]struct {
		limit  int
		stream string
	}{"claimed": {2 * size, header}, "skipped": {size, whole}, "finished": {2 * size, whole}} {
		r := Reader{Limits: Limits{Args: 1, Bytes: c.limit}}
		parse(&r, strings.NewReader(c.stream))
		if cap(r.buf) > busyBuffer {
			t.Errorf("a command that is %s holds %d bytes", name, cap(r.buf))
		}
	}
}

func TestPipelinesAreParsedWithoutAllocating(t *testing.T) {
	stream := strings.Repeat("*2\r\n$3\r\nGET\r\n$1\r\nk\r\n", 16)
	r, src := Reader{Limits: small}, new(strings.Reader)
	allocs := testing.AllocsPerRun(10, func() {
		src.Reset(stream)
		_ = r.Fill(src)
		for range 16 {
			if args, _ := r.Next(); len(args) != 2 {
				t.Fatalf("got %q", args)
			}
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations for a pipeline", allocs)
	}
}

func FuzzReaderIgnoresHowBytesArrive(f *testing.F) {
	for stream := range streams {
		f.Add([]byte(stream))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		atOnce := parse(&Reader{Limits: small}, bytes.NewReader(stream))
		r := Reader{Limits: small}
		if byByte := parse(&r, iotest.OneByteReader(bytes.NewReader(stream))); !slices.Equal(atOnce, byByte) {
			t.Fatalf("at once %q, by the byte %q", atOnce, byByte)
		}
		if cap(r.buf) > firstBuffer {
			t.Fatalf("the buffer grew to %d bytes", cap(r.buf))
		}
	})
}

func FuzzWriterKeepsTextInsideItsReply(f *testing.F) {
	f.Add("a\r\n+OK", []byte("\r\n$1\r\n"))
	f.Fuzz(func(t *testing.T, text string, value []byte) {
		var w Writer
		w.Error(text)
		if i := bytes.IndexAny(w.Bytes(), "\r\n"); i != w.Len()-2 {
			t.Fatalf("the error is written as %q", w.Bytes())
		}
		w.Reset()
		w.Array(2)
		w.Text(text)
		w.Bulk(value)
		got := parse(&Reader{Limits: Limits{Args: 2, Bytes: w.Len()}}, bytes.NewReader(w.Bytes()))
		if want := fmt.Sprintf("[%q %q]", text, value); len(got) != 1 || got[0] != want {
			t.Fatalf("got %q, want %s", got, want)
		}
	})
}

func TestVersionsDifferInNullsMapsAndText(t *testing.T) {
	for resp3, want := range map[bool]string{
		false: "$-1\r\n*-1\r\n*2\r\n$2\r\nhi\r\n:1\r\n",
		true:  "_\r\n_\r\n%1\r\n=6\r\ntxt:hi\r\n:1\r\n",
	} {
		w := Writer{RESP3: resp3}
		w.Null()
		w.NullArray()
		w.Map(1)
		w.Verbatim("hi")
		w.Bool(true)
		if string(w.Bytes()) != want {
			t.Errorf("got %q, want %q", w.Bytes(), want)
		}
	}
}

func TestPendingShowsCommandsWithoutConsumingThem(t *testing.T) {
	r := Reader{Limits: Limits{Args: 10, Bytes: 100}}
	if err := r.Fill(strings.NewReader("SET \"a b\" 1\r\n*1\r\n$4\r\nPING\r\n*2\r\n$3\r\nGET")); err != nil {
		t.Fatal(err)
	}
	var pending, next string
	for args := range r.Pending() {
		pending += fmt.Sprintf("%q", args)
	}
	for args, _ := r.Next(); args != nil; args, _ = r.Next() {
		next += fmt.Sprintf("%q", args)
	}
	if want := `["SET" "a b" "1"]["PING"]`; pending != want || next != want {
		t.Errorf("Pending gave %s, and Next %s", pending, next)
	}
}
