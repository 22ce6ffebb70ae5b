package resp

import "strconv"

// A Writer collects replies in memory. The zero Writer writes RESP2.
type Writer struct {
	RESP3 bool
	buf   []byte
}

// Bytes returns what has been written since the last Reset.
func (w *Writer) Bytes() []byte { return w.buf }

// Len returns the length of Bytes.
func (w *Writer) Len() int { return len(w.buf) }

// Reset empties the writer, and lets go of a buffer that a long reply has grown.
func (w *Writer) Reset() {
	if w.buf = w.buf[:0]; cap(w.buf) > 2*busyBuffer {
		w.buf = nil
	}
}

// Raw writes replies that another Writer has encoded.
func (w *Writer) Raw(replies []byte) { w.buf = append(w.buf, replies...) }

// Status writes a simple string, such as OK.
func (w *Writer) Status(text string) { w.line('+', text) }

// Error writes an error, whose first word is its code.
func (w *Writer) Error(text string) { w.line('-', text) }

// Int writes an integer.
func (w *Writer) Int(n int64) { w.header(':', n) }

// Bool writes 1 or 0, which is how commands say yes or no in both versions.
func (w *Writer) Bool(yes bool) {
	if yes {
		w.Int(1)
	} else {
		w.Int(0)
	}
}

// Bulk writes a string of any bytes.
func (w *Writer) Bulk(b []byte) { blob(w, '$', b) }

// Text is Bulk for a string.
func (w *Writer) Text(s string) { blob(w, '$', s) }

// Verbatim writes text that is meant to be shown to a person as it is.
func (w *Writer) Verbatim(s string) { w.VerbatimAs("txt", s) }

// VerbatimAs is Verbatim for a format, which is cut or padded to three bytes.
func (w *Writer) VerbatimAs(format, s string) {
	if w.RESP3 {
		blob(w, '=', (format[:min(len(format), 3)] + "   ")[:3]+":"+s)
	} else {
		w.Text(s)
	}
}

// Boolean writes true or false, which RESP2 has as 1 and 0.
func (w *Writer) Boolean(yes bool) {
	if w.RESP3 {
		w.line('#', strconv.FormatBool(yes)[:1])
	} else {
		w.Bool(yes)
	}
}

// Double writes a floating-point numeral, which RESP2 has as a string.
func (w *Writer) Double(numeral string) { w.numeral(',', numeral) }

// BigNumber writes an integer of any length, which RESP2 has as a string.
func (w *Writer) BigNumber(numeral string) { w.numeral('(', numeral) }

func (w *Writer) numeral(kind byte, text string) {
	if w.RESP3 {
		w.line(kind, text)
	} else {
		w.Text(text)
	}
}

// Null writes the absence of a string.
func (w *Writer) Null() { w.null('$') }

// NullArray writes the absence of an array.
func (w *Writer) NullArray() { w.null('*') }

// Array begins an array of the next n replies.
func (w *Writer) Array(n int) { w.header('*', int64(n)) }

// Map begins a map of the next n pairs of replies.
func (w *Writer) Map(n int) {
	if w.RESP3 {
		w.header('%', int64(n))
	} else {
		w.Array(2 * n)
	}
}

// Set begins a set of the next n replies.
func (w *Writer) Set(n int) {
	if w.RESP3 {
		w.header('~', int64(n))
	} else {
		w.Array(n)
	}
}

func (w *Writer) null(kind byte) {
	if w.RESP3 {
		w.buf = append(w.buf, "_\r\n"...)
	} else {
		w.header(kind, -1)
	}
}

// line blanks out line ends, with which a client's argument, quoted in an
// error, could pass for a second reply.
func (w *Writer) line(kind byte, text string) {
	w.buf = append(w.buf, kind)
	for i := range len(text) {
		c := text[i]
		if c == '\r' || c == '\n' {
			c = ' '
		}
		w.buf = append(w.buf, c)
	}
	w.buf = append(w.buf, '\r', '\n')
}

func (w *Writer) header(kind byte, n int64) {
	w.buf = append(strconv.AppendInt(append(w.buf, kind), n, 10), '\r', '\n')
}

func blob[T string | []byte](w *Writer, kind byte, b T) {
	w.header(kind, int64(len(b)))
	w.buf = append(append(w.buf, b...), '\r', '\n')
}
