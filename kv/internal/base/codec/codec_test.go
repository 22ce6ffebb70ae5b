package codec_test

import (
	"math"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
	"github.com/pogokv/pogokv/kv/internal/base/codec/codectest"
)

type sample struct {
	flag   bool
	count  uint64
	signed int64
	bytes  []byte
	texts  []string
}

func FuzzPrimitives(f *testing.F) {
	codectest.Fuzz(f, func(s *sample, w *codec.Writer) {
		w.Bool(s.flag)
		w.Uint(s.count)
		w.Int(s.signed)
		w.Bytes(s.bytes)
		codec.WriteList(w, s.texts, func(text *string, w *codec.Writer) { w.Text(*text) })
	}, func(s *sample, r *codec.Reader) {
		*s = sample{r.Bool(), r.Uint(), r.Int(), r.Bytes(), codec.ReadList(r, func(text *string, r *codec.Reader) { *text = r.Text() })}
	}, sample{}, sample{true, math.MaxUint64, math.MinInt64, []byte{0}, []string{"", "\xff"}}, sample{signed: math.MaxInt64})
}

func TestLengthPastTheInputAndBytesLeftOverAreRefused(t *testing.T) {
	for _, data := range []string{"\x02a", "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01a", "\x01ab"} {
		r := codec.Reader{B: []byte(data)}
		if r.Bytes(); r.Done() == nil {
			t.Errorf("%q was read", data)
		}
	}
}

func TestAppendingToWhatWasReadLeavesTheRestAlone(t *testing.T) {
	r := codec.Reader{B: []byte("\x01a\x01b")}
	if first, second := append(r.Bytes(), "xx"...), r.Text(); string(first) != "axx" || second != "b" {
		t.Errorf("read %q and %q", first, second)
	}
}
