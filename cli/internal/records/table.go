package records

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/pogokv/pogokv/cli/internal/screen"
)

const (
	// maxTitleLines is how many lines of text may stand above the header.
	maxTitleLines = 20
	// maxHeader is how much of a line is searched for the header or delimiter.
	maxHeader  = 128 << 10
	delimiters = ",;\t|"
)

// A tableReader reads CSV and TSV.
type tableReader struct {
	splitter
	header  []string // Without the unnamed columns at its end; nil if there is none.
	width   int      // The fields in a row; zero until known.
	columns [roles]column
}

type column struct {
	index          int
	found, encoded bool
}

func newTableReader(src *source, o Options) (Reader, error) {
	r := &tableReader{splitter: splitter{src: src, noQuotes: o.NoQuotes}}
	begin := r.findHeader
	if o.NoHeader {
		begin = r.numberColumns
	}
	if err := begin(o); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *tableReader) Next() (Record, error) {
	fields, line, err := r.row()
	if err != nil {
		return Record{}, err
	}
	r.width = cmp.Or(r.width, len(fields))
	named := cmp.Or(len(r.header), r.width)
	switch {
	case len(fields) < named:
		return Record{}, faultAt(line, fmt.Sprintf("the row has %s where %d are expected; it may be cut off, or be no data", screen.Count(len(fields), "field"), named))
	case len(fields) > r.width || slices.ContainsFunc(fields[named:], func(f []byte) bool { return len(f) > 0 }):
		return Record{}, faultAt(line, fmt.Sprintf("the row has %d fields where %d are expected; a value that holds %q must be in double quotes", len(fields), named, r.delimiter))
	case r.repeatsHeader(fields):
		return Record{}, faultAt(line, "the row repeats the header; remove it, or if it is data, drop the header and give --no-header")
	}
	var parts [roles]part
	for role, c := range r.columns {
		if !c.found {
			continue
		}
		if c.index >= len(fields) {
			return Record{}, faultAt(line, fmt.Sprintf("the row has no column %d; --delimiter says what separates them", c.index+1))
		}
		parts[role] = part{text: fields[c.index], found: true, encoded: c.encoded}
	}
	return assemble(line, parts)
}

func (r *tableReader) repeatsHeader(fields [][]byte) bool {
	for i, name := range r.header {
		if string(bytes.TrimPrefix(fields[i], []byte("\ufeff"))) != name {
			return false
		}
	}
	return r.header != nil
}

// findHeader reads up to the first line that, cut at one of the delimiters,
// names the key's and the value's columns. That settles the delimiter too.
func (r *tableReader) findHeader(o Options) error {
	wanted, candidates := newNames(o), delimiters
	if o.Delimiter != 0 {
		candidates = string([]byte{o.Delimiter})
	}
	var widest []string
	first := 0
	for skipped := 0; skipped <= maxTitleLines; skipped++ {
		text, line, err := r.readLine()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		first = cmp.Or(first, line)
		for _, r.delimiter = range []byte(candidates) {
			header := r.splitLine(text)
			if len(header) > len(widest) {
				widest = header
			}
			if ok, err := r.adopt(header, &wanted, line); err != nil {
				return err
			} else if ok {
				return r.checkHeader(o, line, skipped)
			}
		}
	}
	if first == 0 {
		return nil // An empty file holds no records.
	}
	return faultAt(first, fmt.Sprintf("no header names the columns %q and %q, only %.30q; give --key-column and --value-column, or --no-header",
		wanted[keyRole], wanted[valueRole], widest[:min(len(widest), 12)]))
}

// readLine returns the next line that is not blank.
func (r *tableReader) readLine() (text []byte, line int, err error) {
	for line = r.src.line; len(text) < maxHeader; {
		b, err := r.src.next()
		switch {
		case err == nil && b != '\n' && b != '\r':
			text = append(text, b)
		case err != nil && !errors.Is(err, io.EOF):
			return nil, line, err
		case len(bytes.Trim(text, " "+delimiters)) > 0:
			return text, line, nil
		case err != nil:
			return nil, line, err
		default:
			text, line = text[:0], r.src.line
		}
	}
	return nil, line, faultAt(line, "the line is too long for a header; if the file has none, give --no-header")
}

// splitLine returns the fields of one line, or nil if it is not a row.
func (r *tableReader) splitLine(text []byte) []string {
	s := splitter{src: &source{in: bufio.NewReader(bytes.NewReader(text)), limit: maxRecord}, delimiter: r.delimiter, noQuotes: r.noQuotes}
	fields, _, _ := s.row()
	var out []string
	for _, f := range fields {
		out = append(out, string(f))
	}
	return out
}

// adopt makes header the table's, if it names the key and the value.
func (r *tableReader) adopt(header []string, wanted *names, line int) (bool, error) {
	var columns [roles]column
	var twice error
	for role := range roles {
		for i, name := range header {
			if ok, encoded := wanted.match(role, name); ok {
				if columns[role].found {
					twice = faultAt(line, fmt.Sprintf("the header has two columns for %q; rename one", wanted[role]))
				}
				columns[role] = column{index: i, found: true, encoded: encoded}
			}
		}
	}
	if !columns[keyRole].found || !columns[valueRole].found {
		return false, nil
	}
	r.columns, r.width = columns, len(header)
	for strings.TrimSpace(header[len(header)-1]) == "" {
		header = header[:len(header)-1]
	}
	r.header = header
	return true, twice
}

// checkHeader tells of what will not be imported, or not as one might expect.
func (r *tableReader) checkHeader(o Options, line, skipped int) error {
	if o.ExpiresColumn != "" && !r.columns[expiresRole].found {
		return faultAt(line, fmt.Sprintf("the header has no column %q", o.ExpiresColumn))
	}
	if skipped > 0 {
		o.Note(fmt.Sprintf("skipped %s above the header on line %d", screen.Count(skipped, "line"), line))
	}
	var ignored []string
	for i, name := range r.header {
		if !slices.ContainsFunc(r.columns[:], func(c column) bool { return c.found && c.index == i }) {
			ignored = append(ignored, name)
		} else if name != strings.TrimSpace(name) {
			o.Note(fmt.Sprintf("the column %q is padded with spaces; those around its data are kept", name))
		}
	}
	if len(ignored) > 0 {
		o.Note(fmt.Sprintf("these columns are not imported: %.30q", ignored[:min(len(ignored), maxNotes)]))
	}
	return nil
}

// numberColumns prepares for a table with no header.
func (r *tableReader) numberColumns(o Options) error {
	for role, text := range []string{cmp.Or(o.KeyColumn, "1"), cmp.Or(o.ValueColumn, "2"), o.ExpiresColumn} {
		if text == "" {
			continue
		}
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 {
			return fmt.Errorf("with --no-header, columns are numbered from 1, and %q is no such number", text)
		}
		r.columns[role] = column{index: n - 1, found: true}
	}
	if r.delimiter = o.Delimiter; r.delimiter != 0 {
		return nil
	}
	if o.Format == TSV {
		r.delimiter = '\t'
		return nil
	}
	head, err := r.src.peek(maxHeader)
	if err != nil {
		return err
	}
	var fitting []byte
	for _, r.delimiter = range []byte(delimiters) {
		if len(r.splitLine(head)) > 1 {
			fitting = append(fitting, r.delimiter)
		}
	}
	if len(fitting) > 1 {
		return faultAt(1, fmt.Sprintf("any of %q could separate the columns; say which with --delimiter", fitting))
	}
	r.delimiter = append(fitting, ',')[0]
	return nil
}
