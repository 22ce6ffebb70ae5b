package backup

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
	"github.com/pogokv/pogokv/kv/internal/base/fault"
)

func sample(t testing.TB) []byte {
	var file bytes.Buffer
	h := header{Floor: 3, Nests: 16, Lease: time.Second, Taken: time.Unix(0, 1)}
	err := writeFile(&file, h, func(w io.Writer) (totals, error) {
		return totals{Cells: 2, Counter: 9}, errors.Join(
			writeFrame(w, func(e *encoder) error { return e.cell("a", cell.Cell{Value: []byte("one"), Version: 7, Expires: 5}) }),
			writeFrame(w, func(*encoder) error { return nil }),
			writeFrame(w, func(e *encoder) error { return e.cell("b", cell.Cell{Version: 2}) }))
	})
	if err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

// plain is what sample holds, as the package comment describes it.
const plain = "PogoKV backup\n\x01" + "\x09h\x03\x10\x80\xa8\xd6\xb9\x07\x02" +
	"\x09c\x01a\x03one\x07\x0a" + "\x06c\x01b\x00\x02\x00" + "\x03e\x02\x09"

func sealed(content []byte) []byte {
	frames := zstd.EncodeTo(nil, content)
	sum := sha256.Sum256(frames)
	return append(append(frames, sealHead...), sum[:]...)
}

func TestABackupIsAZstdFileOfTheDescribedFormat(t *testing.T) {
	file := sample(t)
	if content, err := zstd.DecodeTo(nil, file); err != nil || string(content) != plain {
		t.Fatalf("%q, %v", content, err)
	}
	for _, file := range [][]byte{file, sealed([]byte(plain))} {
		info, err := Verify(iotest.OneByteReader(bytes.NewReader(file)))
		if want := (Info{2, int64(len(file)), time.Unix(0, 1)}); err != nil || info != want {
			t.Fatalf("%+v, %v", info, err)
		}
	}
}

func TestEveryCutAndEveryFlippedBitIsRefused(t *testing.T) {
	file := sample(t)
	bad := [][]byte{append(bytes.Clone(file), 0), bytes.Repeat(file, 2)}
	for i := range file {
		bad = append(bad, file[:i])
		for bit := range 8 {
			flipped := bytes.Clone(file)
			flipped[i] ^= 1 << bit
			bad = append(bad, flipped)
		}
	}
	for _, file := range bad {
		if _, err := Verify(bytes.NewReader(file)); !errors.Is(err, fault.ErrCorrupt) {
			t.Fatalf("%x: %v", file, err)
		}
	}
}

func TestALaterFormatIsRefusedByName(t *testing.T) {
	_, err := Verify(bytes.NewReader(sealed([]byte(strings.Replace(plain, "\n\x01", "\n\x04", 1)))))
	if err == nil || !strings.Contains(err.Error(), "format 4") {
		t.Fatal(err)
	}
}

func TestAFailureToReadIsNotBlamedOnTheFile(t *testing.T) {
	file := sample(t)
	lost := fault.Unavailable(io.EOF)
	for i := range len(file) + 1 {
		_, err := Verify(io.MultiReader(bytes.NewReader(file[:i]), iotest.ErrReader(lost)))
		if !errors.Is(err, lost) || errors.Is(err, fault.ErrCorrupt) {
			t.Fatalf("after %d bytes: %v", i, err)
		}
	}
}

// FuzzVerify tries its input as a file, and as the content of a well sealed one.
func FuzzVerify(f *testing.F) {
	f.Add(sample(f))
	f.Add([]byte(plain))
	f.Add([]byte(magic + "\x01\xff\xff\xff\xff\x0f"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, file := range [][]byte{data, sealed(data)} {
			info, err := Verify(bytes.NewReader(file))
			if err != nil && !errors.Is(err, fault.ErrCorrupt) || err == nil && info.Bytes != int64(len(file)) {
				t.Fatalf("%+v, %v", info, err)
			}
		}
	})
}
