// Package quorum turns the answers of N nodes into a verdict, as soon as the
// verdict is certain. It knows neither Redis nor what was asked.
package quorum

import "slices"

// Majority is the smallest number of nodes of which any two sets overlap.
func Majority(nodes int) int {
	return nodes/2 + 1
}

// Spare is how many nodes may dissent while the rest still make a majority.
func Spare(nodes int) int {
	return nodes - Majority(nodes)
}

// A Verdict is the result of a round so far.
type Verdict uint8

const (
	// Pending means that the missing answers could still decide either way.
	Pending Verdict = iota
	// Won means that a majority said yes and accepted the token.
	Won
	// Stale means that a majority said yes, but the token must be higher.
	Stale
	// Lost means that a majority can no longer say yes.
	Lost
)

// A Vote is one node's answer. The zero Vote is a no, which is also what a node
// that failed or may not vote yet amounts to: it stays in N.
type Vote struct {
	Yes bool
	// Voter identifies the server behind the node's address.
	Voter uint64
	// Floor is the highest token that the node may have seen before this owner.
	Floor int64
	// Capped means that the node did not record the token.
	Capped bool
}

// A Tally counts the votes of one round, one for each node.
type Tally struct {
	nodes    int
	token    int64
	answered int
	voters   []uint64 // the servers that said yes, each once
	accepted int      // the voters that recorded the token above their floor
	floor    int64    // the highest floor among voters
}

// NewTally starts a count on token. A round that carries no token passes zero.
// It panics without nodes: an empty majority would grant everything.
func NewTally(nodes int, token int64) Tally {
	if nodes < 1 {
		panic("quorum: a tally needs at least one node")
	}
	return Tally{nodes: nodes, token: token, voters: make([]uint64, 0, Majority(nodes))}
}

// Add counts a vote and reports whether it counted as a yes. A second yes from
// the same server is a no: two addresses lead to it.
func (t *Tally) Add(vote Vote) bool {
	t.answered++
	if !vote.Yes || slices.Contains(t.voters, vote.Voter) {
		return false
	}
	t.voters = append(t.voters, vote.Voter)
	t.floor = max(t.floor, vote.Floor)
	if t.token == 0 || (!vote.Capped && vote.Floor < t.token) {
		t.accepted++
	}
	return true
}

// Verdict calls the round. It says Stale without waiting for stragglers that
// might accept the token, since those could be frozen and a second round cannot.
func (t *Tally) Verdict() Verdict {
	switch majority := Majority(t.nodes); {
	case t.accepted >= majority:
		return Won
	case len(t.voters) >= majority:
		return Stale
	case t.answered-len(t.voters) > Spare(t.nodes):
		return Lost
	default:
		return Pending
	}
}

// NextToken is the lowest token that every node that said yes would accept.
func (t *Tally) NextToken() int64 {
	return t.floor + 1
}
