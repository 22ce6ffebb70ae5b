package sim

// caches is the usual alternative to placement: cells stay at home, every node
// caches what it reads, and a write invalidates the other nodes' copies.
type caches struct {
	*cluster
	byNode []cache
}

// A cache decides which keys one node holds.
type cache interface {
	// hit counts a use of a key that is held.
	hit(key int)
	// insert adds a key, and returns the one that it displaces, if any.
	insert(key int) (evicted int, full bool)
	remove(key int)
}

func newCaches(c *cluster, newCache func() cache) *caches {
	byNode := make([]cache, c.nodes)
	for i := range byNode {
		byNode[i] = newCache()
	}
	return &caches{cluster: c, byNode: byNode}
}

func (*caches) round() {}

func (c *caches) served(o op) {
	switch own := c.byNode[o.node]; {
	case c.holds(o.node, o.key):
		own.hit(o.key)
	case !o.write && o.node != c.keepers[o.key]:
		if evicted, full := own.insert(o.key); full {
			c.returnCopy(o.node, evicted)
		}
		c.addCopy(o.node, o.key)
	}
	if o.write {
		c.dropStale(o.key, func(holder int) bool {
			if holder != o.node {
				c.byNode[holder].remove(o.key)
			}
			return holder == o.node
		})
	}
}

// A queue is a set of keys in order of arrival.
type queue struct {
	byKey map[int]*entry
	ring  entry // Its next is the oldest entry, and its prev the newest.
}

type entry struct {
	key, hits  int
	prev, next *entry
}

func newQueue() *queue {
	q := &queue{byKey: map[int]*entry{}}
	q.ring.prev, q.ring.next = &q.ring, &q.ring
	return q
}

func (q *queue) push(e *entry) {
	e.prev, e.next = q.ring.prev, &q.ring
	e.prev.next, e.next.prev = e, e
	q.byKey[e.key] = e
}

// take removes and returns the entry of key, or nil.
func (q *queue) take(key int) *entry {
	e := q.byKey[key]
	if e != nil {
		e.prev.next, e.next.prev = e.next, e.prev
		delete(q.byKey, key)
	}
	return e
}

func (q *queue) takeOldest() *entry { return q.take(q.ring.next.key) }

func (q *queue) len() int { return len(q.byKey) }

// An lru evicts the key that was used least recently.
type lru struct {
	size int
	keys *queue
}

func newLRU(size int) *lru { return &lru{size: size, keys: newQueue()} }

func (c *lru) hit(key int)    { c.keys.push(c.keys.take(key)) }
func (c *lru) remove(key int) { c.keys.take(key) }

func (c *lru) insert(key int) (evicted int, full bool) {
	if full = c.keys.len() == c.size; full {
		evicted = c.keys.takeOldest().key
	}
	c.keys.push(&entry{key: key})
	return evicted, full
}

// An s3fifo is the cache of Yang et al., "FIFO queues are all you need for cache
// eviction" (SOSP 2023). A new key enters a small queue, a tenth of the cache. It
// reaches the main queue if it is used there, or comes back while it is a ghost:
// remembered but not held. The main queue passes over a key once for each hit.
type s3fifo struct {
	size                int
	small, main, ghosts *queue
}

func newS3FIFO(size int) *s3fifo {
	return &s3fifo{size: size, small: newQueue(), main: newQueue(), ghosts: newQueue()}
}

func (c *s3fifo) hit(key int) {
	const maxHits = 3
	e := c.main.byKey[key]
	if e == nil {
		e = c.small.byKey[key]
	}
	e.hits = min(e.hits+1, maxHits)
}

// remove leaves a ghost of a key in the main queue, so that a write does not cost it its place.
func (c *s3fifo) remove(key int) {
	c.small.take(key)
	if e := c.main.take(key); e != nil {
		c.addGhost(e)
	}
}

func (c *s3fifo) insert(key int) (evicted int, full bool) {
	into := c.small
	if c.ghosts.take(key) != nil {
		into = c.main
	}
	if full = c.small.len()+c.main.len() == c.size; full {
		evicted = c.evict()
	}
	into.push(&entry{key: key})
	return evicted, full
}

func (c *s3fifo) evict() (key int) {
	for c.small.len() > c.size/10 {
		e := c.small.takeOldest()
		if e.hits == 0 {
			c.addGhost(e)
			return e.key
		}
		e.hits = 0
		c.main.push(e)
	}
	for {
		e := c.main.takeOldest()
		if e.hits == 0 {
			return e.key
		}
		e.hits--
		c.main.push(e)
	}
}

func (c *s3fifo) addGhost(e *entry) {
	if c.ghosts.push(e); c.ghosts.len() > c.size-c.size/10 {
		c.ghosts.takeOldest()
	}
}
