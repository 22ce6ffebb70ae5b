// Package rangeindex finds the ranges that contain a key, among very many.
package rangeindex

import (
	"cmp"
	"math/rand/v2"
	"strings"

	"github.com/pogokv/pogokv/kv/internal/base/cell"
)

// An Index holds values, each under a range and an id. Adding or removing one takes
// logarithmic time, as does finding each one whose range contains a key. The zero value is empty.
type Index[V any] struct{ root *node[V] }

// A node is part of a treap: a search tree by range and id, and a heap by a random priority.
type node[V any] struct {
	keys        cell.Range
	id          uint64
	value       V
	priority    uint32
	lastEnd     string // The greatest End in this subtree. Empty means that there is no end.
	left, right *node[V]
}

// Add stores value. The index must have nothing under the same range and id.
func (x *Index[V]) Add(keys cell.Range, id uint64, value V) {
	added := &node[V]{keys: keys, id: id, value: value, priority: rand.Uint32(), lastEnd: keys.End}
	before, after := x.root.split(keys, id)
	x.root = join(join(before, added), after)
}

// Remove drops the value under a range and id, if there is one.
func (x *Index[V]) Remove(keys cell.Range, id uint64) { x.root = x.root.without(keys, id) }

// Containing calls visit with each value whose range contains key. visit must not change the index.
func (x *Index[V]) Containing(key string, visit func(V)) { x.root.containing(key, visit) }

func (n *node[V]) containing(key string, visit func(V)) {
	for ; n != nil && (n.lastEnd == "" || key < n.lastEnd); n = n.right {
		n.left.containing(key, visit)
		if key < n.keys.Start {
			return
		}
		if n.keys.Contains(key) {
			visit(n.value)
		}
	}
}

func (n *node[V]) compare(keys cell.Range, id uint64) int {
	if order := strings.Compare(n.keys.Start, keys.Start); order != 0 {
		return order
	}
	return cmp.Or(strings.Compare(n.keys.End, keys.End), cmp.Compare(n.id, id))
}

// split divides a subtree into the nodes that sort before a range and id, and the rest.
func (n *node[V]) split(keys cell.Range, id uint64) (before, after *node[V]) {
	switch {
	case n == nil:
		return nil, nil
	case n.compare(keys, id) < 0:
		n.right, after = n.right.split(keys, id)
		return n.refresh(), after
	default:
		before, n.left = n.left.split(keys, id)
		return before, n.refresh()
	}
}

// join makes one subtree of two. All nodes of a sort before those of b.
func join[V any](a, b *node[V]) *node[V] {
	switch {
	case a == nil || b == nil:
		return cmp.Or(a, b)
	case a.priority > b.priority:
		a.right = join(a.right, b)
		return a.refresh()
	default:
		b.left = join(a, b.left)
		return b.refresh()
	}
}

func (n *node[V]) without(keys cell.Range, id uint64) *node[V] {
	if n == nil {
		return nil
	}
	switch order := n.compare(keys, id); {
	case order == 0:
		return join(n.left, n.right)
	case order < 0:
		n.right = n.right.without(keys, id)
	default:
		n.left = n.left.without(keys, id)
	}
	return n.refresh()
}

// refresh sets lastEnd after a child has changed, and returns n.
func (n *node[V]) refresh() *node[V] {
	n.lastEnd = n.keys.End
	for _, child := range [...]*node[V]{n.left, n.right} {
		if child != nil && n.lastEnd != "" && (child.lastEnd == "" || child.lastEnd > n.lastEnd) {
			n.lastEnd = child.lastEnd
		}
	}
	return n
}
