package number

import (
	"math/big"
	"strconv"
	"testing"
)

func FuzzIntTakesOnlyThePrintedForm(f *testing.F) {
	for _, s := range []string{
		"", "0", "-0", "-", "+1", "01", " 1", "-12", "1.0", "9223372036854775807", "9223372036854775808",
		"-9223372036854775808", "-9223372036854775809", "18446744073709551617",
	} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		want, err := strconv.ParseInt(s, 10, 64)
		valid := err == nil && strconv.FormatInt(want, 10) == s
		if got, ok := Int([]byte(s)); ok != valid || ok && got != want {
			t.Fatalf("Int(%q) = %d, %v", s, got, ok)
		}
	})
}

func TestFloatsAddAsInRedis(t *testing.T) {
	for _, c := range []struct{ a, b, want string }{
		{"0.1", "0.2", "0.3"}, {"10.50", "0.1", "10.6"}, {"5.0e3", "2.0e2", "5200"}, {"1", "-1", "0"},
		{"0", "-1e-30", "0"}, {"+.5", "5.", "5.5"}, {"9223372036854775807", "1", "9223372036854775808"},
		{"inf", "-Infinity", ""}, {"1e4932", "1e4932", ""},
	} {
		a, okA := Float([]byte(c.a))
		b, okB := Float([]byte(c.b))
		if !okA || !okB {
			t.Fatalf("%s or %s is refused", c.a, c.b)
		}
		if got, ok := Sum(a, b); string(got) != c.want || ok != (c.want != "") {
			t.Errorf("%s + %s = %q, %v; want %q", c.a, c.b, got, ok, c.want)
		}
	}
	for _, s := range []string{"", " 1", "1 ", "nan", "1p3", "1_0", ".", "1e", "--1", "1e5000", "1e-5000", "1e999999999", "1e99999999999999999999"} {
		if _, ok := Float([]byte(s)); ok {
			t.Errorf("%q is taken for a number", s)
		}
	}
}

func FuzzSumsCanBeReadBack(f *testing.F) {
	for _, s := range []string{"0", "-1.5e3", "inf", "1e4932", "1e-4900", "0e999999999"} {
		f.Add([]byte(s))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if a, ok := Float(text); ok {
			sum, finite := Sum(a, new(big.Float))
			if _, ok := Float(sum); ok != finite {
				t.Fatalf("%q is printed as %q", text, sum)
			}
		}
	})
}
