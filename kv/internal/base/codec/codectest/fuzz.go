// Package codectest holds the one fuzz test that every encoding must pass. It is
// for tests only.
package codectest

import (
	"bytes"
	"fmt"
	"reflect"
	"testing"

	"github.com/pogokv/pogokv/kv/internal/base/codec"
)

// Fuzz checks that each seed reads back as it was written, that none does if it
// is cut short, and that whatever else can be read is written in a stable form.
func Fuzz[T any](f *testing.F, write func(*T, *codec.Writer), read func(*T, *codec.Reader), seeds ...T) {
	encode := func(v *T) []byte {
		var w codec.Writer
		write(v, &w)
		return w.B
	}
	decode := func(data []byte) (*T, error) {
		v, r := new(T), codec.Reader{B: data}
		read(v, &r)
		return v, r.Done()
	}
	for _, seed := range seeds {
		data := encode(&seed)
		if got, err := decode(data); err != nil || describe(reflect.ValueOf(*got)) != describe(reflect.ValueOf(seed)) {
			f.Errorf("%+v came back as %+v, %v", seed, *got, err)
		}
		for n := range data {
			if _, err := decode(data[:n]); err == nil {
				f.Errorf("the first %d bytes of %q pass for the whole", n, data)
			}
		}
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := decode(data)
		if err != nil {
			return
		}
		data = encode(v)
		if again, err := decode(data); err != nil || !bytes.Equal(encode(again), data) {
			t.Errorf("%q came back as %q, %v", data, encode(again), err)
		}
	})
}

// describe spells out a value, following pointers. An empty list is the same as
// none, and an error is its text.
func describe(v reflect.Value) (text string) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			text = describe(v.Elem())
		}
	case reflect.Struct:
		for i := range v.NumField() {
			text += describe(v.Field(i))
		}
	case reflect.Slice:
		for i := range v.Len() {
			text += describe(v.Index(i))
		}
	default:
		text = fmt.Sprint(v)
	}
	return "(" + text + ")"
}
