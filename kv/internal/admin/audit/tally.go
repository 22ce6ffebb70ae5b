package audit

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
)

// A tally compares two sets of keys in constant memory. One is added and the other
// taken away, in any order, and what they share cancels out. If one key is left,
// its beginning can be read back.
type tally struct {
	Count int64
	Sum   uint64 // The XOR of the keys' hashes.
	Text  []byte // The XOR of their lengths and beginnings.
}

const tallyText = 120

func (t *tally) add(key string, sign int64) {
	var text [1 + tallyText]byte
	text[0] = byte(copy(text[1:], key))
	sum := sha256.Sum256([]byte(key))
	t.merge(tally{sign, binary.BigEndian.Uint64(sum[:]), text[:1+text[0]]})
}

func (t *tally) merge(o tally) {
	t.Count += o.Count
	t.Sum ^= o.Sum
	for i, b := range o.Text {
		if i == len(t.Text) {
			t.Text = append(t.Text, 0)
		}
		t.Text[i] ^= b
	}
}

func (t *tally) balanced() bool { return t.Count == 0 && t.Sum == 0 }

// culprit words the one key that is left, without its first skip bytes, if there
// is just one.
func (t *tally) culprit(skip int) string {
	if t.Count != 1 && t.Count != -1 || len(t.Text) <= int(t.Text[0]) || int(t.Text[0]) < skip {
		return ""
	}
	key := string(t.Text[1 : 1+int(t.Text[0])])
	if len(key) == tallyText {
		return fmt.Sprintf(", probably at a key that starts with %q", key[skip:])
	}
	var alone tally
	if alone.add(key, 1); alone.Sum != t.Sum {
		return ""
	}
	return fmt.Sprintf(", at key %q", key[skip:])
}
