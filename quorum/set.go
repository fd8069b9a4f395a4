package quorum

import (
	"iter"
	"math/bits"
)

// MaxNodes is the most nodes that a Set can hold.
const MaxNodes = 32

// A Set holds nodes by their index in a client's list.
type Set uint32

// All is the set of the first n nodes.
func All(n int) Set {
	return Set(uint64(1)<<n - 1)
}

// Only is the set of one node.
func Only(node int) Set {
	return 1 << node
}

// Has reports whether node is in s.
func (s Set) Has(node int) bool {
	return s&Only(node) != 0
}

// Len is the number of nodes in s.
func (s Set) Len() int {
	return bits.OnesCount32(uint32(s))
}

// Nodes yields the nodes of s in order.
func (s Set) Nodes() iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := uint32(s); rest != 0 && yield(bits.TrailingZeros32(rest)); {
			rest &= rest - 1
		}
	}
}
