package records

import (
	"bytes"
	"errors"
	"io"
)

// maxColumns is what the common spreadsheets allow.
const maxColumns = 16384

// A splitter cuts delimited text into rows. encoding/csv would not do: it turns
// CRLF inside a quoted value into LF, and reads a row of any length.
type splitter struct {
	src       *source
	delimiter byte
	noQuotes  bool

	text   []byte
	quoted bool // Some of text was in quotes.
	ends   []int
	fields [][]byte
}

type fieldState int

const (
	atStart fieldState = iota
	inPlain
	inQuotes
	afterQuote
)

// row returns the next row that holds anything but unquoted spaces, and the line
// where it begins. The fields are valid until the next call.
func (s *splitter) row() ([][]byte, int, error) {
	for {
		line := s.src.line
		if err := s.split(line); err != nil {
			return nil, line, err
		}
		if !s.quoted && len(bytes.TrimSpace(s.text)) == 0 {
			continue
		}
		s.fields = s.fields[:0]
		start := 0
		for _, end := range s.ends {
			s.fields, start = append(s.fields, s.text[start:end]), end
		}
		return s.fields, line, nil
	}
}

func (s *splitter) split(line int) error {
	s.text, s.ends, s.quoted = s.text[:0], s.ends[:0], false
	for state := atStart; ; {
		if state == inPlain || state == inQuotes {
			s.text = s.src.run(s.text, s.delimiter)
		}
		b, err := s.src.next()
		ended := errors.Is(err, io.EOF)
		switch {
		case ended && state == inQuotes:
			return faultAt(line, "a quote is opened and never closed; the file may be cut off, or give --no-quotes if quotes are part of the data")
		case err != nil && (!ended || len(s.text) == 0):
			return err
		case len(s.text) >= s.src.limit:
			return tooLong(line)
		case len(s.ends) >= maxColumns:
			return faultAt(line, "the row has more than 16,384 fields")
		case state == inQuotes && b == '"':
			state, s.quoted = afterQuote, len(s.text) > 0
		case state == inQuotes, state == afterQuote && b == '"':
			s.text, state = append(s.text, b), inQuotes
		case ended || b == '\n' || b == '\r':
			s.ends = append(s.ends, len(s.text))
			return nil
		case b == s.delimiter:
			s.ends, state = append(s.ends, len(s.text)), atStart
		case state == afterQuote:
			return faultAt(line, `text follows a closing quote; write a quote inside quotes as "", or give --no-quotes if quotes are part of the data`)
		case state == atStart && b == '"' && !s.noQuotes:
			state = inQuotes
		default:
			s.text, state = append(s.text, b), inPlain
		}
	}
}
