package records

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maxNotes bounds how many notes a file's fields or columns cause.
const maxNotes = 10

// A jsonReader makes a record of each object in a file.
type jsonReader struct {
	objects objectScanner
	names   names
	format  Format // JSON until the first record has shown which.
	detect  bool   // No option has settled the format.
	note    func(string)
	noted   map[string]bool
}

func newJSONReader(src *source, o Options) (Reader, error) {
	r := &jsonReader{names: newNames(o), format: o.Format, note: o.Note, noted: map[string]bool{}}
	renamed := !strings.EqualFold(r.names[keyRole], "key") || !strings.EqualFold(r.names[valueRole], "value")
	switch {
	case o.Format == Etcd || o.Format == Consul:
		if renamed || o.ExpiresColumn != "" {
			return nil, fmt.Errorf("the fields of the format %s are fixed, so no column can be named", o.Format)
		}
	case o.Format == JSONLines || renamed:
		r.format = JSONLines
	default:
		r.format, r.detect = JSON, true
	}
	r.objects = objectScanner{src: src, etcd: r.detect || r.format == Etcd, note: r.noteOnce}
	return r, nil
}

func (r *jsonReader) Next() (Record, error) {
	o, err := r.objects.next()
	if err == nil && r.detect {
		err = r.settle(o)
	}
	if err != nil {
		return Record{}, err
	}
	var parts [roles]part
	for _, f := range o.fields {
		if err := r.readField(f, &parts); err != nil {
			return Record{}, faultAt(o.line, err.Error())
		}
	}
	if r.format != JSONLines {
		parts[keyRole].encoded = parts[keyRole].encoded || r.format == Etcd
		parts[valueRole].encoded = true
		if r.format == Etcd && !parts[valueRole].found {
			r.noteOnce("some keys have no value, and are stored as empty; etcdctl get --keys-only leaves every value out")
		}
		// etcd leaves an empty value out, and Consul may write it as null.
		parts[valueRole].found = r.format == Etcd || o.get("value") != nil
	}
	for role, flag := range []string{keyRole: "--key-column", valueRole: "--value-column"} {
		if !parts[role].found {
			return Record{}, faultAt(o.line, fmt.Sprintf("the field %q is missing or null; %s names another", r.names[role], flag))
		}
	}
	return assemble(o.line, parts)
}

// settle learns the file's format from its first object, and holds the others to it.
func (r *jsonReader) settle(o object) error {
	format, err := settleFormat(r.format, o)
	if err == nil && r.format == JSON && format != JSONLines {
		r.note(fmt.Sprintf("reading this as an export of %s, and decoding its base64; --format jsonl would store it as written", format))
	}
	r.format = format
	return err
}

// readField puts one field in the parts whose role it has. What is not a string is
// taken as the text that it is written in, so 1.50 stays 1.50.
func (r *jsonReader) readField(f field, parts *[roles]part) (err error) {
	used := false
	for role := range roles {
		ok, encoded := r.names.match(role, f.name)
		if !ok {
			continue
		}
		used = true
		// A null beside the role's other field, as in a dump of a table, is no conflict.
		p, null := &parts[role], string(f.value) == "null"
		seen := &p.seenPlain
		if encoded {
			seen = &p.seenEncoded
		}
		if *seen || p.found && !null {
			return fmt.Errorf("the field %q is given twice; keep one", r.names[role])
		}
		if *seen = true; null {
			continue
		}
		p.text, p.found, p.encoded = f.value, true, encoded
		if f.value[0] == '"' {
			if p.text, err = unquote(f.value); err != nil {
				return err
			}
		} else if encoded || r.format != JSONLines {
			return fmt.Errorf("the field %.40q is not a string", f.name)
		}
	}
	switch {
	case used, slices.Contains(bookkeeping[r.format], f.name), r.format != JSONLines && isZero(f.value):
	case r.format == Etcd && f.name == "lease":
		r.noteOnce("some keys have an etcd lease, whose end the file does not give; they are stored with no expiry")
	default:
		r.noteOnce(fmt.Sprintf("the field %.40q is not imported", f.name))
	}
	return nil
}

func (r *jsonReader) noteOnce(text string) {
	if !r.noted[text] && len(r.noted) < maxNotes {
		r.noted[text] = true
		r.note(text)
	}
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
