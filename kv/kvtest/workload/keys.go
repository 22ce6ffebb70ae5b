package workload

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
)

const (
	registerPrefix = "register/"
	// The search for a linearization is quadratic in a key's operations, and
	// exponential in its writes of unknown outcome. At these counts the key
	// retires, and its slot gets a new one.
	maxUses, maxDoubts = 2000, 3
)

// A keySet hands out the registers' keys and values. It is safe for concurrent use.
type keySet struct {
	mu     sync.Mutex
	slots  []slot
	issued int    // Keys so far. They are numbered from zero.
	values uint64 // Values so far. They are numbered from one.
}

// A slot holds one of the keys that are in use.
type slot struct {
	key          string
	uses, doubts int
}

func newKeySet(slots int) *keySet {
	k := &keySet{slots: make([]slot, slots)}
	for i := range k.slots {
		k.renew(i)
	}
	return k
}

func registerKey(number int) string { return fmt.Sprintf("%s%07d", registerPrefix, number) }

func (k *keySet) renew(i int) {
	k.slots[i] = slot{key: registerKey(k.issued)}
	k.issued++
}

// use returns the key for one operation on a slot.
func (k *keySet) use(slot int) string {
	k.mu.Lock()
	defer k.mu.Unlock()
	if r := k.slots[slot]; r.uses >= maxUses || r.doubts >= maxDoubts {
		k.renew(slot)
	}
	k.slots[slot].uses++
	return k.slots[slot].key
}

// doubt counts a write of unknown outcome.
func (k *keySet) doubt(key string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for i := range k.slots {
		if k.slots[i].key == key {
			k.slots[i].doubts++
		}
	}
}

func (k *keySet) count() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.issued
}

func (k *keySet) newValue() uint64 {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.values++
	return k.values
}

// encodeValue makes a few values long, so that messages and entries vary in size.
func encodeValue(value uint64) []byte {
	times := 1
	if value%100 == 0 {
		times = int(value%10007) + 1
	}
	return []byte(strings.Repeat(strconv.FormatUint(value, 10)+" ", times))
}

// decodeValue reports false for bytes that encodeValue does not make.
func decodeValue(data []byte) (uint64, bool) {
	first, _, _ := strings.Cut(string(data[:min(len(data), 21)]), " ")
	value, err := strconv.ParseUint(first, 10, 64)
	return value, err == nil && value != 0 && string(data) == string(encodeValue(value))
}
