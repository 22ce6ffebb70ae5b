// Package ident names the things in a cluster, and says where a key is at home.
package ident

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
)

// A Node identifies one running database for as long as its directory lasts,
// or one visitor from Open to Close. Zero is nobody.
type Node uint64

// MemberBits is the width of a member's id. The rest of a Raft id counts the
// times that the member has joined a nest.
const MemberBits = 40

const visitorBit = 1 << 63

// NewMember draws the id of a member.
func NewMember(random func() uint64) Node {
	for {
		if n := Node(random() >> (64 - MemberBits)); n != 0 {
			return n
		}
	}
}

// NewVisitor draws the id of a visitor.
func NewVisitor(random func() uint64) Node { return Node(random() | visitorBit) }

// IsVisitor reports whether n has neither a directory nor a vote.
func (n Node) IsVisitor() bool { return n&visitorBit != 0 }

func (n Node) String() string { return fmt.Sprintf("%010x", uint64(n)) }

// A Nest numbers a Raft group. The nests that hold cells count from zero.
type Nest uint16

const (
	// MaxNests is the greatest number of nests in a cluster.
	MaxNests = 1024
	// UnknownNest is what a nest says of a key when it cannot tell where to ask: try its home.
	UnknownNest Nest = 0xfffe
	// Registry is the one Raft group that holds the roster instead of cells.
	Registry Nest = 0xffff
)

// Random returns 64 unpredictable bits.
func Random() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // Documented never to fail.
	return binary.LittleEndian.Uint64(b[:])
}
