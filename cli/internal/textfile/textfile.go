// Package textfile turns a file's bytes into UTF-8 without altering a character.
package textfile

import (
	"bytes"
	"errors"
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrUndecodable is returned in place of bytes that are no character.
var ErrUndecodable = errors.New("the text has bytes that are no character in its encoding; it may be cut off or damaged")

// NewReader decodes r as its byte-order mark says, or else as enc. With a nil enc,
// and for UTF-8, the bytes pass unchanged and unchecked.
func NewReader(r io.Reader, enc encoding.Encoding) io.Reader {
	if enc == nil || enc == unicode.UTF8 {
		enc = encoding.Nop
	}
	return transform.NewReader(r, strict{unicode.BOMOverride(enc.NewDecoder()), enc})
}

// strict makes a decoder fail where it would put U+FFFD in place of bad bytes.
type strict struct {
	transform.Transformer
	unmarked encoding.Encoding // That of a file with no byte-order mark.
}

func (s strict) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	nDst, nSrc, err = s.Transformer.Transform(dst, src, atEOF)
	if first := bytes.Index(dst[:nDst], []byte("\ufffd")); first >= 0 && !s.encodesBack(dst[:nDst], src[:nSrc]) {
		return first, nSrc, ErrUndecodable
	}
	return nDst, nSrc, err
}

// encodesBack tells a U+FFFD that the file really holds from a replacement: only
// the former encodes to the bytes that were read. Those may begin with a mark.
func (s strict) encodesBack(text, read []byte) bool {
	for _, enc := range []encoding.Encoding{
		encoding.Nop, s.unmarked,
		unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	} {
		if encoded, err := enc.NewEncoder().Bytes(text); err == nil && bytes.HasSuffix(read, encoded) {
			return true
		}
	}
	return false
}
