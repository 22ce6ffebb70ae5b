package records

import (
	"bytes"
	"encoding/json"
	"io"
	"time"
	"unicode/utf8"

	"github.com/pogokv/pogokv/cli/internal/screen"
)

// A Line is the JSON form of a cell. Bytes that are not UTF-8 go in base64.
type Line struct {
	Kind        string    `json:"kind,omitempty"`
	Key         string    `json:"key,omitempty"`
	KeyBase64   []byte    `json:"key_base64,omitempty"`
	Value       *string   `json:"value,omitempty"`
	ValueBase64 []byte    `json:"value_base64,omitempty"`
	Version     uint64    `json:"version,omitempty"`
	Expires     time.Time `json:"expires,omitzero"`
}

// NewLine returns the line for a key and its value, which is left out if nil.
func NewLine(key string, value []byte) Line {
	var l Line
	if utf8.ValidString(key) {
		l.Key = key
	} else {
		l.KeyBase64 = []byte(key)
	}
	if value != nil && utf8.Valid(value) {
		l.Value = new(string(value))
	} else {
		l.ValueBase64 = value
	}
	return l
}

// A Writer writes JSON Lines that are safe to show on a terminal.
type Writer struct {
	out     io.Writer
	text    bytes.Buffer
	encoder *json.Encoder
}

// NewWriter returns a Writer that makes one call of out.Write for each line.
func NewWriter(out io.Writer) *Writer {
	w := &Writer{out: out}
	w.encoder = json.NewEncoder(&w.text)
	w.encoder.SetEscapeHTML(false)
	return w
}

// Write writes a Line, or anything else that encoding/json takes.
func (w *Writer) Write(v any) error {
	w.text.Reset()
	if err := w.encoder.Encode(v); err != nil {
		return err
	}
	_, err := w.out.Write(screen.CleanJSON(w.text.Bytes()))
	return err
}
