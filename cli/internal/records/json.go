package records

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maxIgnored bounds how many unread fields are named.
const maxIgnored = 10

// A jsonReader reads a stream of objects: one a line, spread over lines, or in
// an array. It finds where each object and member ends by itself, because
// json.Decoder counts no lines, has no bound, and takes the last of two fields
// with one name. The grammar is left to encoding/json.
type jsonReader struct {
	src     *source
	names   names
	note    func(string)
	inArray bool
	ignored map[string]bool

	text []byte // The present object.
	cuts []int  // Where its own brackets, colons and commas are.
}

func (r *jsonReader) Next() (Record, error) {
	if err := r.findObject(); err != nil {
		return Record{}, err
	}
	line := r.src.line
	if err := r.readObject(line); err != nil {
		return Record{}, err
	}
	if !utf8.Valid(r.text) {
		return Record{}, notUTF8(line)
	}
	if !json.Valid(r.text) {
		return Record{}, faultAt(line, fmt.Sprintf("this is not JSON: %v", json.Unmarshal(r.text, new(struct{}))))
	}
	var parts [roles]part
	for i := 0; i+2 < len(r.cuts); i += 2 {
		name := bytes.TrimSpace(r.text[r.cuts[i]+1 : r.cuts[i+1]])
		value := bytes.TrimSpace(r.text[r.cuts[i+1]+1 : r.cuts[i+2]])
		if err := r.readMember(name, value, &parts); err != nil {
			return Record{}, faultAt(line, err.Error())
		}
	}
	for role, flag := range []string{keyRole: "--key-column", valueRole: "--value-column"} {
		if !parts[role].found {
			return Record{}, faultAt(line, fmt.Sprintf("the field %q is missing or null; %s names another", r.names[role], flag))
		}
	}
	return assemble(line, parts)
}

// findObject reads up to and including the next opening brace.
func (r *jsonReader) findObject() error {
	for {
		b, err := r.src.next()
		switch {
		case errors.Is(err, io.EOF) && r.inArray:
			return faultAt(r.src.line, "the file ends before its array does; it may be cut off")
		case err != nil:
			return err
		case b == '{':
			return nil
		case b == '[' && !r.inArray, b == ']' && r.inArray:
			r.inArray = !r.inArray
		case strings.IndexByte(" \t\r\n,", b) >= 0:
		case b == 0xef && r.skipRestOfMark():
		default:
			return faultAt(r.src.line, fmt.Sprintf(`found %q where an object such as {"key":"k","value":"v"} should begin`, []byte{b}))
		}
	}
}

// skipRestOfMark passes a byte-order mark left where two files were joined.
func (r *jsonReader) skipRestOfMark() bool {
	rest, _ := r.src.in.Peek(2)
	if string(rest) != "\xbb\xbf" {
		return false
	}
	_, err := r.src.in.Discard(2)
	return err == nil
}

func (r *jsonReader) readObject(line int) error {
	r.text, r.cuts = append(r.text[:0], '{'), append(r.cuts[:0], 0)
	var quoted, escaped bool
	for depth := 1; depth > 0; {
		if quoted && !escaped {
			r.text = r.src.run(r.text, '\\')
		}
		b, err := r.src.next()
		switch {
		case errors.Is(err, io.EOF):
			return faultAt(line, "the file ends inside this record; it may be cut off")
		case err != nil:
			return err
		case len(r.text) >= r.src.limit:
			return tooLong(line)
		case escaped:
			escaped = false
		case quoted && (b == '\n' || b == '\r'):
			return faultAt(line, `the line ends inside a string; it may be cut off, or a line break should be written as \n`)
		case quoted:
			escaped, quoted = b == '\\', b != '"'
		case b == '"':
			quoted = true
		case b == '{' || b == '[':
			depth++
		case b == '}' || b == ']':
			depth--
		case depth == 1 && (b == ':' || b == ','):
			r.cuts = append(r.cuts, len(r.text))
		}
		r.text = append(r.text, b)
	}
	r.cuts = append(r.cuts, len(r.text)-1)
	return nil
}

// readMember files one member under its roles. What is not a string is taken
// as the text that it is written in, so 1.50 stays 1.50.
func (r *jsonReader) readMember(quotedName, value []byte, parts *[roles]part) error {
	rawName, err := unquote(quotedName)
	if err != nil {
		return err
	}
	name, used := string(rawName), false
	for role := range roles {
		ok, encoded := r.names.match(role, name)
		if used = used || ok; !ok || string(value) == "null" {
			continue
		}
		if parts[role].found {
			return fmt.Errorf("the field %q is given twice; keep one", r.names[role])
		}
		text := value
		if value[0] == '"' {
			if text, err = unquote(value); err != nil {
				return err
			}
		}
		parts[role] = part{text: text, found: true, encoded: encoded}
	}
	if !used && name != "version" && !r.ignored[name] && len(r.ignored) < maxIgnored {
		if r.ignored == nil {
			r.ignored = map[string]bool{}
		}
		r.ignored[name] = true
		r.note(fmt.Sprintf("the field %.40q is not imported", name))
	}
	return nil
}

// unquote decodes a valid JSON string.
func unquote(quoted []byte) ([]byte, error) {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1], nil
	}
	var s string
	if err := json.Unmarshal(quoted, &s); err != nil {
		return nil, err
	}
	if strings.ContainsRune(s, utf8.RuneError) && hasLoneSurrogate(quoted) {
		return nil, errors.New("a string holds half of a surrogate pair, which is no character; give such bytes in key_base64 or value_base64")
	}
	return []byte(s), nil
}

// hasLoneSurrogate finds the escapes that encoding/json turns into U+FFFD.
func hasLoneSurrogate(quoted []byte) bool {
	unit := func(i int) rune {
		if !bytes.HasPrefix(quoted[i:], []byte(`\u`)) {
			return 0
		}
		n, _ := strconv.ParseUint(string(quoted[i+2:i+6]), 16, 16)
		return rune(n)
	}
	for i := 0; i < len(quoted); i++ {
		if quoted[i] != '\\' {
			continue
		}
		if first := unit(i); utf16.IsSurrogate(first) {
			if i += 6; utf16.DecodeRune(first, unit(i)) == utf8.RuneError {
				return true
			}
		}
		i++
	}
	return false
}
