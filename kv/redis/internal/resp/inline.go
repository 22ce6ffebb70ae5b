package resp

import (
	"bytes"
	"encoding/hex"
	"strings"
)

const (
	blanks = " \t\r\n\v\f"
	// tlsRecord begins every TLS handshake, and no command.
	tlsRecord = 0x16
)

// inline parses a command typed as one line into r.args. A blank line has none.
func (r *Reader) inline() (bool, error) {
	if r.buf[r.pos] == tlsRecord {
		return false, ProtocolError("this port does not use TLS")
	}
	limit := min(maxInline, r.Limits.Bytes)
	line := r.buf[r.pos:min(len(r.buf), r.pos+limit)]
	end := bytes.IndexByte(line, '\n')
	switch {
	case end < 0 && len(line) == limit:
		return false, ProtocolError("too big inline request")
	case end < 0:
		return false, nil
	}
	r.pos += end + 1
	r.start = r.pos

	r.args, line = r.args[:0], line[:end]
	for {
		if line = bytes.TrimLeft(line, blanks); len(line) == 0 {
			break
		}
		if len(r.args) == r.Limits.Args {
			r.reportSkipped(r.args[0])
			return false, ErrTooLarge
		}
		word, rest, ok := cutWord(line)
		if !ok {
			return false, ProtocolError("unbalanced quotes in request")
		}
		r.args, line = append(r.args, word), rest
	}
	if looksLikeHTTP(r.args) {
		return false, ErrHTTP
	}
	return true, nil
}

// ErrHTTP reports a line of an HTTP request. Any web page can make a browser
// send one to a local port, with commands in its body.
const ErrHTTP ProtocolError = "this port does not speak HTTP"

// looksLikeHTTP also knows the request line, whatever its method: a page that
// has rebound its own name to this machine may send DEL as the method.
func looksLikeHTTP(words [][]byte) bool {
	if len(words) == 0 {
		return false
	}
	return bytes.EqualFold(words[0], []byte("POST")) || bytes.EqualFold(words[0], []byte("Host:")) ||
		len(words) == 3 && bytes.HasPrefix(words[1], []byte("/")) && bytes.HasPrefix(words[2], []byte("HTTP/1."))
}

// cutWord takes the first word off line, and undoes its quoting in place.
func cutWord(line []byte) (word, rest []byte, ok bool) {
	word = line[:0]
	var quote byte
	for i := 0; i < len(line); i++ {
		c := line[i]
		switch {
		case quote == 0 && isBlank(c):
			return word, line[i:], true
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote != 0 && c == quote:
			rest = line[i+1:]
			return word, rest, len(rest) == 0 || isBlank(rest[0])
		case quote != 0 && c == '\\' && i+1 < len(line):
			c, n := unescape(line[i+1:], quote)
			word, i = append(word, c), i+n
		default:
			word = append(word, c)
		}
	}
	return word, nil, quote == 0
}

// unescape returns what a backslash before rest stands for, and how many bytes
// of rest belong to it.
func unescape(rest []byte, quote byte) (c byte, n int) {
	if rest[0] == quote {
		return quote, 1
	}
	if quote == '\'' {
		return '\\', 0
	}
	if rest[0] == 'x' && len(rest) >= 3 {
		var b [1]byte
		if _, err := hex.Decode(b[:], rest[1:3]); err == nil {
			return b[0], 3
		}
	}
	if i := strings.IndexByte("nrtba", rest[0]); i >= 0 {
		return "\n\r\t\b\a"[i], 1
	}
	return rest[0], 1
}

func isBlank(c byte) bool { return strings.IndexByte(blanks, c) >= 0 }
