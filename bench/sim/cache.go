package sim

import "container/list"

// caches is the usual alternative to placement: cells stay at home, every node
// caches what it reads, and a write invalidates the other nodes' copies.
type caches struct {
	homes   []int
	holders [][]int // By key.
	nodes   []lru
	size    int
}

type lru struct {
	order list.List // Of keys, most recently used first.
	byKey map[int]*list.Element
}

func newCaches(homes []int, nodes, size int) *caches {
	c := &caches{homes: homes, holders: make([][]int, len(homes)), nodes: make([]lru, nodes), size: size}
	for i := range c.nodes {
		c.nodes[i].byKey = make(map[int]*list.Element)
	}
	return c
}

func (c *caches) do(o op) int {
	trips := cost(o, c.homes[o.key], c.holders[o.key])
	cache := &c.nodes[o.node]
	entry := cache.byKey[o.key]
	if entry != nil {
		cache.order.MoveToFront(entry)
	}
	if o.write {
		for i := len(c.holders[o.key]) - 1; i >= 0; i-- {
			if holder := c.holders[o.key][i]; holder != o.node {
				c.evict(holder, o.key)
			}
		}
	} else if trips > 0 {
		if cache.order.Len() == c.size {
			c.evict(o.node, cache.order.Back().Value.(int))
		}
		cache.byKey[o.key] = cache.order.PushFront(o.key)
		c.holders[o.key] = append(c.holders[o.key], o.node)
	}
	return trips
}

func (c *caches) evict(node, key int) {
	cache := &c.nodes[node]
	cache.order.Remove(cache.byKey[key])
	delete(cache.byKey, key)
	c.holders[key] = without(c.holders[key], node)
}
