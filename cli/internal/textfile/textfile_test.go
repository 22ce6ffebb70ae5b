package textfile

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

// FuzzUTF16IsReadExactlyOrRefused also checks that valid text is never refused.
func FuzzUTF16IsReadExactlyOrRefused(f *testing.F) {
	for _, seed := range []string{"a\x00", "a\x00b", "\xfd\xff", "\xfd\xff\xfd", "\x3d\xd8\x00\xde", "\x3d\xd8a\x00", "\x00\xdc\x00\xdc"} {
		f.Add([]byte(seed))
	}
	plain := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	f.Fuzz(func(t *testing.T, units []byte) {
		want, _ := plain.NewDecoder().Bytes(units)
		back, _ := plain.NewEncoder().Bytes(want)
		file := append([]byte("\xff\xfe"), units...)
		for _, r := range []io.Reader{bytes.NewReader(file), iotest.OneByteReader(bytes.NewReader(file))} {
			got, err := io.ReadAll(NewReader(r, nil))
			if valid := bytes.Equal(back, units); valid && (err != nil || !bytes.Equal(got, want)) || !valid && !errors.Is(err, ErrUndecodable) {
				t.Fatalf("%q gave %q, %v", units, got, err)
			}
		}
	})
}
