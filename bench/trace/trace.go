// Package trace reads recorded demand: a table with the columns client, op and
// key.
//
// It takes a file as a spreadsheet or a person saves it: UTF-8, or UTF-16 with a
// byte-order mark; any line ending; commas, semicolons, tabs or bars; a title
// above the header; empty rows; columns in any order and case, with others among
// them; and spaces around fields.
package trace

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxBytes      = 256 << 20
	maxKey        = 4096
	maxTitleLines = 20
	maxHeader     = 64 << 10
)

// A Trace is a sequence of calls.
type Trace struct {
	Keys []string // Each once, in the order of first use.
	Ops  []Op
}

// An Op is one call.
type Op struct {
	Client uint64
	Key    int // An index into Trace.Keys.
	Write  bool
}

// Read reads a whole trace. An error names the line at fault.
func Read(r io.Reader) (Trace, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(encoding.Nop.NewDecoder())), maxBytes+1))
	if err != nil {
		return Trace{}, err
	} else if len(text) > maxBytes {
		return Trace{}, fmt.Errorf("it is larger than %d MiB; use a part of it", maxBytes>>20)
	}
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	l, text, err := findHeader(text)
	if err != nil {
		return Trace{}, err
	}
	var t Trace
	numbers := map[string]int{}
	for rows := newReader(text, l.delimiter); ; {
		fields, err := rows.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return Trace{}, fmt.Errorf("line %d: %w", l.line+bad.StartLine, bad.Err)
		}
		if !slices.ContainsFunc(fields, filled) {
			continue
		}
		op, key, err := l.parse(fields)
		if err != nil {
			line, _ := rows.FieldPos(0)
			return Trace{}, fmt.Errorf("line %d: %w", l.line+line, err)
		}
		var known bool
		if op.Key, known = numbers[key]; !known {
			op.Key, numbers[key] = len(t.Keys), len(t.Keys)
			t.Keys = append(t.Keys, key)
		}
		t.Ops = append(t.Ops, op)
	}
	if len(t.Ops) == 0 {
		return Trace{}, errors.New("it has no operations")
	}
	return t, nil
}

func filled(field string) bool { return strings.TrimSpace(field) != "" }

func newReader(text []byte, delimiter rune) *csv.Reader {
	r := csv.NewReader(bytes.NewReader(text))
	r.Comma, r.FieldsPerRecord, r.ReuseRecord, r.TrimLeadingSpace = delimiter, -1, true, delimiter != '\t'
	return r
}

// A layout is what a header says.
type layout struct {
	line            int
	delimiter       rune
	width           int
	client, op, key int
}

// findHeader also returns the text below the header.
func findHeader(text []byte) (layout, []byte, error) {
	for number := 1; number <= maxTitleLines+1 && len(text) > 0; number++ {
		var line []byte
		line, text, _ = bytes.Cut(text, []byte("\n"))
		line = bytes.ToLower(line[:min(len(line), maxHeader)])
		for _, delimiter := range ",;\t|" {
			names, _ := newReader(line, delimiter).Read() // What is not CSV is not the header.
			for i := range names {
				names[i] = strings.TrimSpace(names[i])
			}
			l := layout{number, delimiter, len(names), slices.Index(names, "client"), slices.Index(names, "op"), slices.Index(names, "key")}
			if min(l.client, l.op, l.key) < 0 {
				continue
			}
			for _, i := range []int{l.client, l.op, l.key} {
				if slices.Contains(names[i+1:], names[i]) {
					return layout{}, nil, fmt.Errorf("line %d: two columns are named %s; rename one", number, names[i])
				}
			}
			return l, text, nil
		}
	}
	return layout{}, nil, errors.New("no header is found: the file must be CSV text, and its first line must be client,op,key")
}

func (l layout) parse(fields []string) (op Op, key string, err error) {
	if len(fields) <= max(l.client, l.op, l.key) || slices.ContainsFunc(fields[min(l.width, len(fields)):], filled) {
		return op, "", fmt.Errorf("the header has %d fields and this row %d; remove a row that is no call, and quote a key that holds %q", l.width, len(fields), l.delimiter)
	}
	client, verb, key := strings.TrimSpace(fields[l.client]), strings.TrimSpace(fields[l.op]), strings.TrimSpace(fields[l.key])
	op.Write = strings.EqualFold(verb, "put")
	if op.Client, err = strconv.ParseUint(strings.TrimSuffix(client, ".0"), 10, 64); err != nil {
		err = fmt.Errorf("the client %.40q is not a whole number", client)
	}
	if !op.Write && !strings.EqualFold(verb, "get") {
		err = cmp.Or(err, fmt.Errorf("the op %.40q is neither get nor put", verb))
	}
	if key == "" || len(key) > maxKey {
		err = cmp.Or(err, fmt.Errorf("the key has %d bytes, and must have 1 to %d", len(key), maxKey))
	}
	return op, key, err
}
