// Package number reads and adds numbers by the rules of Redis.
package number

import (
	"bytes"
	"math"
	"math/big"
)

// Int parses a 64-bit integer in the one form in which it is printed: with no
// plus sign, leading zero or blank.
func Int(text []byte) (int64, bool) {
	digits, limit := text, uint64(math.MaxInt64)
	negative := len(text) > 0 && text[0] == '-'
	if negative {
		digits, limit = text[1:], limit+1
	}
	// Nineteen digits cannot overflow a uint64.
	if len(digits) == 0 || len(digits) > 19 || digits[0] == '0' && len(text) > 1 {
		return 0, false
	}
	var n uint64
	for _, c := range digits {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = 10*n + uint64(c-'0')
	}
	if negative {
		return -int64(n), n <= limit
	}
	return int64(n), n <= limit
}

// Redis adds in the 80-bit floats of x86 and prints 17 places, which is why 0.1
// and 0.2 make 0.3 there. These are the bounds of that format.
const (
	mantissaBits = 64
	maxExponent  = 16384
	minExponent  = -16444
	places       = 17
	maxFloatText = 5 << 10
)

// Float parses a decimal number or an infinity.
func Float(text []byte) (*big.Float, bool) {
	if len(text) == 0 || len(text) >= maxFloatText {
		return nil, false
	}
	unsigned := text
	if text[0] == '-' || text[0] == '+' {
		unsigned = text[1:]
	}
	if bytes.EqualFold(unsigned, []byte("inf")) || bytes.EqualFold(unsigned, []byte("infinity")) {
		return new(big.Float).SetInf(text[0] == '-'), true
	}
	if len(bytes.Trim(text, "0123456789+-.eE")) > 0 {
		return nil, false
	}
	f, _, err := big.ParseFloat(string(text), 10, mantissaBits, big.ToNearestEven)
	if err != nil || f.IsInf() {
		return nil, false
	}
	exponent := f.MantExp(nil)
	return f, exponent >= minExponent && exponent <= maxExponent
}

// Sum prints a+b with no exponent and no trailing zero, unless it is not finite.
func Sum(a, b *big.Float) ([]byte, bool) {
	if a.IsInf() || b.IsInf() {
		return nil, false
	}
	sum := new(big.Float).SetPrec(mantissaBits).Add(a, b)
	if sum.MantExp(nil) > maxExponent {
		return nil, false
	}
	text := bytes.TrimSuffix(bytes.TrimRight(sum.Append(nil, 'f', places), "0"), []byte("."))
	if string(text) == "-0" {
		text = text[1:]
	}
	return text, true
}
