package redis

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/pogokv/pogokv/kv"
)

// sampleKeys is how many keys one RANDOMKEY chooses from.
const sampleKeys = 256

// A sampler says where in each database the next RANDOMKEY looks. Keys can only be read in
// order, so each call chooses among the keys that follow those of the call before.
type sampler struct {
	mu   sync.Mutex
	next [databases]string
}

func (s *sampler) start(d database) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.next[d]
}

func (s *sampler) passed(d database, key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.next[d] = key + "\x00"
}

func (c *conn) randomKey([][]byte) error {
	start := c.sampler.start(c.database)
	ranges := c.database.rangesWithin(kv.Range{Start: start})
	if start != "" {
		ranges = slices.Concat(ranges, c.database.rangesWithin(kv.Range{End: start}))
	}
	var keys []string
	for cell, err := range c.storedKeys(ranges, sampleKeys) {
		if err != nil {
			return err
		}
		if keys = append(keys, cell.Key); len(keys) == sampleKeys {
			break
		}
	}
	if len(keys) == 0 {
		c.out.Null()
		return nil
	}
	c.sampler.passed(c.database, keys[len(keys)-1])
	c.out.Text(strings.TrimPrefix(keys[rand.IntN(len(keys))], c.database.prefix()))
	return nil
}
