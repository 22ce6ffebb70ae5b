// Package screen puts things before a person: text that cannot steer a
// terminal, sizes, and a line of progress.
package screen

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Quote returns s as it is if every character in it is visible or a space.
// Otherwise, and if it begins with a double quote, it returns a Go string
// literal, so that the result is one unambiguous line.
func Quote(s string) string {
	if !utf8.ValidString(s) || strings.HasPrefix(s, `"`) || strings.ContainsFunc(s, hidden) {
		return strconv.QuoteToGraphic(s)
	}
	return s
}

func hidden(r rune) bool { return (r < ' ' || r > '~') && !strconv.IsGraphic(r) }

// Clean escapes what a terminal would act on in a message, and keeps its lines.
func Clean(message string) string {
	var b strings.Builder
	for _, r := range message {
		if r == '\n' || !hidden(r) {
			b.WriteRune(r)
			continue
		}
		b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
	}
	return b.String()
}

// CleanJSON escapes the invisible characters that JSON allows in a string, such
// as DEL and the C1 controls. The document means the same afterwards.
func CleanJSON(doc []byte) []byte {
	var out []byte
	done := 0
	for i := 0; i < len(doc); {
		if doc[i] <= '~' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(doc[i:])
		if hidden(r) {
			out = append(out, doc[done:i]...)
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
			done = i + size
		}
		i += size
	}
	if done == 0 {
		return doc
	}
	return append(out, doc[done:]...)
}

// Bytes returns a size such as "512 B" or "1.5 MiB".
func Bytes(n uint64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	size, unit := float64(n)/1024, 0
	for ; size >= 1024; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGTPE"[unit])
}

// Count returns "1 cell" or "2 cells".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
