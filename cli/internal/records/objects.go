package records

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// An object is one JSON object, cut into its fields.
type object struct {
	line    int // Where it begins.
	fields  []field
	inArray bool
	inKVs   bool // It is in the array "kvs" of an etcd response.
}

type field struct {
	name  string
	value []byte // As it is written.
}

// get returns the value of the first field with that name in any case, or nil.
func (o object) get(name string) []byte {
	for _, f := range o.fields {
		if strings.EqualFold(f.name, name) {
			return f.value
		}
	}
	return nil
}

// An objectScanner reads a stream of objects: one a line, spread over lines, in an
// array, or in an etcd response. It finds where each object and field ends by
// itself, because json.Decoder counts no lines, has no bound, and takes the last of
// two fields with one name. The grammar is left to encoding/json.
type objectScanner struct {
	src *source
	// etcd says that an etcd response is a container of objects, rather than one
	// object. It may be of any length, so it is never held whole.
	etcd bool
	note func(string)

	inArray, inKVs bool
	text           []byte // The present object.
	cuts           []int  // Where its own braces, colons and commas are in text.
	fields         []field
}

// next returns the next object, which is valid until the following call.
func (s *objectScanner) next() (object, error) {
	for {
		closesKVs, err := s.findObject()
		if err != nil {
			return object{}, err
		}
		o := object{line: s.src.line, inArray: s.inArray, inKVs: s.inKVs}
		s.text, s.cuts = append(s.text[:0], '{'), append(s.cuts[:0], 0)
		if closesKVs {
			// What is left of the response is read as if its array had been empty.
			s.text, s.cuts = append(s.text, `"kvs":[]`...), append(s.cuts, len(`{"kvs"`))
		}
		opensKVs, err := s.readObject(o.line, s.etcd && !s.inArray && !closesKVs)
		if opensKVs {
			s.text, s.cuts = append(s.text, "[]}"...), append(s.cuts, len(s.text)+len("[]"))
		}
		if err == nil {
			o.fields, err = s.splitObject(o.line)
		}
		if err != nil {
			return object{}, err
		}
		if opensKVs {
			s.inArray, s.inKVs = true, true
		} else if !closesKVs && (!s.etcd || s.inArray || !isEtcdResponse(o)) {
			return o, nil
		}
		if err := checkEtcdResponse(o, s.note); err != nil {
			return object{}, err
		}
	}
}

// findObject reads up to and including the next opening brace, or the bracket that
// closes the array of an etcd response.
func (s *objectScanner) findObject() (closesKVs bool, err error) {
	for {
		b, err := s.src.next()
		switch {
		case errors.Is(err, io.EOF) && s.inArray:
			return false, faultAt(s.src.line, "the file ends before its array does; it may be cut off")
		case err != nil:
			return false, err
		case b == '{':
			return false, nil
		case b == ']' && s.inKVs:
			s.inArray, s.inKVs = false, false
			return true, nil
		case b == '[' && !s.inArray, b == ']' && s.inArray:
			s.inArray = !s.inArray
		case strings.IndexByte(" \t\r\n,", b) >= 0:
		case b == 0xef && s.skipRestOfMark():
		default:
			return false, faultAt(s.src.line, fmt.Sprintf(`found %q where an object such as {"key":"k","value":"v"} should begin`, []byte{b}))
		}
	}
}

// skipRestOfMark passes a byte-order mark left where two files were joined.
func (s *objectScanner) skipRestOfMark() bool {
	rest, _ := s.src.in.Peek(2)
	if string(rest) != "\xbb\xbf" {
		return false
	}
	_, err := s.src.in.Discard(2)
	return err == nil
}

// readObject adds the rest of an object to text. If the object may be an etcd
// response, it stops early at the bracket that opens the response's array.
func (s *objectScanner) readObject(line int, mayBeResponse bool) (opensKVs bool, err error) {
	var quoted, escaped bool
	for depth := 1; depth > 0; {
		if quoted && !escaped {
			s.text = s.src.run(s.text, '\\')
		}
		b, err := s.src.next()
		switch {
		case errors.Is(err, io.EOF):
			return false, faultAt(line, "the file ends inside this record; it may be cut off")
		case err != nil:
			return false, err
		case len(s.text) >= s.src.limit:
			return false, tooLong(line)
		case escaped:
			escaped = false
		case quoted && (b == '\n' || b == '\r'):
			return false, faultAt(line, `the line ends inside a string; it may be cut off, or a line break should be written as \n`)
		case quoted:
			escaped, quoted = b == '\\', b != '"'
		case b == '"':
			quoted = true
		case b == '[' && depth == 1 && mayBeResponse && s.atKVs():
			return true, nil
		case b == '{' || b == '[':
			depth++
		case b == '}' || b == ']':
			depth--
		case depth == 1 && (b == ':' || b == ','):
			s.cuts = append(s.cuts, len(s.text))
		}
		s.text = append(s.text, b)
	}
	s.cuts = append(s.cuts, len(s.text)-1)
	return false, nil
}

// atKVs reports whether the field being read is "kvs", and only other fields of an
// etcd response came before it.
func (s *objectScanner) atKVs() bool {
	name := ""
	for i := 0; i+1 < len(s.cuts); i += 2 {
		name = string(bytes.Trim(s.text[s.cuts[i]+1:s.cuts[i+1]], "\" \t\r\n"))
		if i/2 >= len(etcdResponseFields) || !slices.Contains(etcdResponseFields, name) {
			return false
		}
	}
	return name == "kvs"
}

// splitObject checks the object in text, and returns its fields.
func (s *objectScanner) splitObject(line int) ([]field, error) {
	if !utf8.Valid(s.text) {
		return nil, notUTF8(line)
	}
	if !json.Valid(s.text) {
		return nil, faultAt(line, fmt.Sprintf("this is not JSON: %v", json.Unmarshal(s.text, new(struct{}))))
	}
	s.fields = s.fields[:0]
	for i := 0; i+2 < len(s.cuts); i += 2 {
		name, err := unquote(bytes.TrimSpace(s.text[s.cuts[i]+1 : s.cuts[i+1]]))
		if err != nil {
			return nil, faultAt(line, err.Error())
		}
		s.fields = append(s.fields, field{string(name), bytes.TrimSpace(s.text[s.cuts[i+1]+1 : s.cuts[i+2]])})
	}
	return s.fields, nil
}
