package load

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
)

const (
	keyDigits  = 12
	blockKeys  = 1024
	maxInserts = 1 << 26 // Later inserts write the same keys again.
)

// Key returns the name of key number i. Neighbours get names far apart, so the
// favourite keys are scattered over the key space, and no two get the same.
func Key(prefix string, i int) string { return string(appendKey(nil, prefix, i)) }

func appendKey(b []byte, prefix string, i int) []byte {
	const mask = 1<<(4*keyDigits) - 1
	x := uint64(i+1) * 0x9e3779b97f4b & mask
	x = (x ^ x>>23) * 0xbf58476d1ce5 & mask
	b = append(b, prefix...)
	for shift := 4 * (keyDigits - 1); shift >= 0; shift -= 4 {
		b = append(b, "0123456789abcdef"[x>>shift&15])
	}
	return b
}

// A keyTable hands out names as slices of blocks, each made at its first use.
type keyTable struct {
	prefix string
	blocks []atomic.Pointer[string]
}

func newKeyTable(prefix string, keys int) *keyTable {
	return &keyTable{prefix, make([]atomic.Pointer[string], keys/blockKeys+1)}
}

func (t *keyTable) key(i int) string {
	size := len(t.prefix) + keyDigits
	block := t.blocks[i/blockKeys].Load()
	if block == nil {
		text := make([]byte, 0, blockKeys*size)
		for j := range blockKeys {
			text = appendKey(text, t.prefix, i/blockKeys*blockKeys+j)
		}
		block = new(string(text))
		t.blocks[i/blockKeys].Store(block)
	}
	return (*block)[i%blockKeys*size:][:size]
}

// A frontier numbers inserts, and knows up to where all have been answered, so
// that nobody reads a key before it exists.
type frontier struct {
	begun, settled atomic.Int64

	mu    sync.Mutex
	early map[int64]bool // Answered before one with a lower number.
}

func (f *frontier) finish(n int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.early[n] = true
	for n = f.settled.Load(); f.early[n]; n++ {
		delete(f.early, n)
	}
	f.settled.Store(n)
}

// poolSlack is large enough that the values in one batch seldom overlap, which
// would flatter a database that compresses.
const poolSlack = 4 << 20

// A valuePool hands out values as slices of one run of random bytes.
type valuePool struct {
	bytes       []byte
	least, most int
}

func newValuePool(o *Options) valuePool {
	p := valuePool{make([]byte, poolSlack+o.ValueSizeMax), o.ValueSize, o.ValueSizeMax}
	_, _ = rand.NewChaCha8([32]byte{}).Read(p.bytes) // It cannot fail.
	return p
}

func (p *valuePool) value(random uint64) []byte {
	size := p.least + scale(uint32(random>>32), p.most-p.least+1)
	return p.bytes[random%poolSlack:][:size:size]
}

// scale maps 32 random bits to a number below n.
func scale(random uint32, n int) int { return int(uint64(random) * uint64(n) >> 32) }
