// Package records reads and writes cells as files: JSON Lines both ways, and
// CSV, TSV and the exports of etcd and Consul to read. It streams, and never alters
// a key or a value: where a file could mean two things, it stops and names the
// line.
package records

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/pogokv/pogokv/cli/internal/textfile"
)

// maxRecord bounds the text of one record. It has room for the largest value
// with every byte written as a six-byte JSON escape.
const maxRecord = 50 << 20

// A Record is one key with what it should hold.
type Record struct {
	Line    int // Where it begins.
	Key     string
	Value   []byte
	Expires time.Time // The zero time for never.
}

// An Error is a fault in the file, as opposed to a failure to read it.
type Error struct {
	Line  int
	Cause string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Cause) }

func faultAt(line int, cause string) error { return &Error{line, cause} }

// A Format is a kind of file.
type Format string

// The formats. With none given, a file that begins with a bracket is JSON.
const (
	JSON      Format = "json"  // Whichever of the next three the file shows.
	JSONLines Format = "jsonl" // Objects whose fields are stored as they are written.
	Etcd      Format = "etcd"
	Consul    Format = "consul"
	CSV       Format = "csv"
	TSV       Format = "tsv"
)

// Options say what cannot be seen in the file itself.
type Options struct {
	Format Format
	// Encoding names that of a file with no byte-order mark. Empty means UTF-8.
	Encoding string
	// The columns or JSON fields to read, by name; with NoHeader, by number. If
	// neither key nor value is named, they are those that Writer writes.
	KeyColumn, ValueColumn, ExpiresColumn string
	NoHeader                              bool
	Delimiter                             byte // Zero finds it.
	NoQuotes                              bool // A double quote is a character like any other.
	// Note is told of parts of the file that are passed over. It must be set.
	Note func(text string)

	limit int // In place of maxRecord, for tests.
}

// A Reader returns the records of a file in order, and then io.EOF. After any
// error it must not be used again.
type Reader interface {
	Next() (Record, error)
}

// NewReader begins to read r.
func NewReader(r io.Reader, o Options) (Reader, error) {
	var named encoding.Encoding
	if o.Encoding != "" {
		var err error
		if named, err = htmlindex.Get(o.Encoding); err != nil {
			return nil, fmt.Errorf("unknown encoding %q; try windows-1252, utf-16le or shift_jis", o.Encoding)
		}
	}
	src := &source{in: bufio.NewReaderSize(textfile.NewReader(r, named), 256<<10), line: 1, limit: cmp.Or(o.limit, maxRecord)}
	head, err := src.peek(512)
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(head[:min(len(head), 16)], 0) >= 0 {
		return nil, faultAt(1, "this is not UTF-8 text; unpack an archive, save a spreadsheet as CSV, or for UTF-16 with no byte-order mark give --encoding utf-16le")
	}
	head = bytes.TrimSpace(head)
	if o.Format == CSV || o.Format == TSV || o.Format == "" && (len(head) == 0 || head[0] != '{' && head[0] != '[') {
		return newTableReader(src, o)
	}
	return newJSONReader(src, o)
}

// A source is text with a count of its lines, which end in LF, CRLF or CR.
type source struct {
	in    *bufio.Reader
	line  int
	last  byte
	limit int // On the text of one record.
}

func (s *source) next() (byte, error) {
	b, err := s.in.ReadByte()
	if err != nil {
		if errors.Is(err, textfile.ErrUndecodable) {
			err = faultAt(s.line, err.Error())
		}
		return 0, err
	}
	if b == '\r' || b == '\n' && s.last != '\r' {
		s.line++
	}
	s.last = b
	return b, nil
}

// peek returns up to n bytes and consumes none. The end of the file and bytes that
// cannot be decoded are no errors here: next reports them when it gets there.
func (s *source) peek(n int) ([]byte, error) {
	head, err := s.in.Peek(n)
	if errors.Is(err, io.EOF) || errors.Is(err, textfile.ErrUndecodable) {
		err = nil
	}
	return head, err
}

// run appends to text the buffered bytes before the next quote, line break or
// stop. For long values it is much cheaper than calling next for each byte.
func (s *source) run(text []byte, stop byte) []byte {
	window, _ := s.in.Peek(s.in.Buffered())
	n := 0
	for n < len(window) && window[n] != '"' && window[n] != '\n' && window[n] != '\r' && window[n] != stop {
		n++
	}
	if n > 0 {
		text, s.last = append(text, window[:n]...), window[n-1]
		_, _ = s.in.Discard(n)
	}
	return text
}

// A role is what a column or a field is read as.
type role int

const (
	keyRole role = iota
	valueRole
	expiresRole
	roles
)

// names says which column or field has each role.
type names [roles]string

func newNames(o Options) names {
	n := names{cmp.Or(o.KeyColumn, "key"), cmp.Or(o.ValueColumn, "value"), o.ExpiresColumn}
	if o.KeyColumn == "" && o.ValueColumn == "" {
		// In a table made for another purpose, "expires" may mean anything.
		n[expiresRole] = cmp.Or(o.ExpiresColumn, "expires")
	}
	return n
}

// match reports whether name has the role, and whether it holds base64.
func (n *names) match(r role, name string) (ok, encoded bool) {
	const suffix = "_base64"
	name, want := strings.TrimSpace(name), strings.TrimSpace(n[r])
	if want == "" {
		return false, false
	}
	if strings.EqualFold(name, want) {
		return true, false
	}
	ok = r != expiresRole && len(name) == len(want)+len(suffix) && strings.EqualFold(name, want+suffix)
	return ok, ok
}

// A part is the text found for one role.
type part struct {
	text           []byte
	found, encoded bool
	// Which of the role's two JSON fields have been met, null or not.
	seenPlain, seenEncoded bool
}

func assemble(line int, parts [roles]part) (Record, error) {
	for r, what := range []string{keyRole: "key", valueRole: "value"} {
		p := &parts[r]
		if !utf8.Valid(p.text) {
			return Record{}, notUTF8(line)
		}
		if p.encoded {
			var err error
			if p.text, err = base64.StdEncoding.Strict().AppendDecode(nil, p.text); err != nil {
				return Record{}, faultAt(line, fmt.Sprintf("the %s is not base64: %v", what, err))
			}
		}
	}
	rec := Record{Line: line, Key: string(parts[keyRole].text), Value: slices.Clone(parts[valueRole].text)}
	if rec.Key == "" {
		return Record{}, faultAt(line, "the key is empty")
	}
	if text := strings.TrimSpace(string(parts[expiresRole].text)); text != "" {
		var ok bool
		if rec.Expires, ok = parseTime(text); !ok {
			return Record{}, faultAt(line, fmt.Sprintf("the expiry %.40q is not an RFC 3339 time; write it with a zone, like 2030-01-31T12:00:00Z", text))
		}
	}
	return rec, nil
}

// parseTime takes RFC 3339, and the forms of it that strftime and SQL write.
func parseTime(text string) (time.Time, bool) {
	for _, zone := range []string{"Z07:00", "Z0700", "Z07"} {
		if t, err := time.Parse("2006-01-02T15:04:05"+zone, strings.Replace(text, " ", "T", 1)); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

func notUTF8(line int) error {
	return faultAt(line, "the text is not UTF-8; name its encoding, such as --encoding windows-1252")
}

func tooLong(line int) error {
	return faultAt(line, fmt.Sprintf("the record is longer than %d MiB; a closing quote may be missing", maxRecord>>20))
}
