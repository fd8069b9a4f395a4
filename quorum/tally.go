// Package quorum turns the answers of N nodes into a verdict, as soon as the
// verdict is certain. It knows neither Redis nor what was asked.
package quorum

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
	// Won means that a quorum said yes, with one token.
	Won
	// Stale means that a quorum said yes, but has yet to agree on a token.
	Stale
	// Lost means that the missing answers cannot make a quorum.
	Lost
)

// A Vote is the token that a node recorded when it said yes. It counts only if it
// is above Floor, the highest token that the node may have forgotten.
type Vote struct {
	Token, Floor int64
}

// A Tally is the state of one round.
type Tally struct {
	// Nodes is N. A node that failed or may not vote yet stays in it.
	Nodes int
	// Yes is a subset of Answered.
	Answered, Yes Set
	// Votes is by node, and is read only for those in Yes. It is nil in a round
	// that carries no token.
	Votes []Vote
}

// Count calls the round. A quorum is a majority for which valid is true. The token
// is the one that won or, in a stale round, the lowest that all of Yes would accept.
// It panics without nodes, since an empty majority would grant everything.
func (t Tally) Count(valid func(Set) bool) (_ Verdict, token int64) {
	if t.Nodes < 1 {
		panic("quorum: a tally needs at least one node")
	}
	majority, missing := Majority(t.Nodes), t.Nodes-t.Answered.Len()
	if t.Yes.Len() < majority || !valid(t.Yes) {
		if missing == 0 || t.Yes.Len()+missing < majority {
			return Lost, 0
		}
		return Pending, 0
	}
	if t.Votes == nil {
		return Won, 0
	}
	for node := range t.Yes.Nodes() {
		vote := t.Votes[node]
		if some := t.agreeing(vote.Token); some == t.Yes || (some.Len() >= majority && valid(some)) {
			return Won, vote.Token
		}
		token = max(token, vote.Token, vote.Floor+1)
	}
	return Stale, token
}

// agreeing returns the nodes whose vote counts for token.
func (t Tally) agreeing(token int64) (nodes Set) {
	for node := range t.Yes.Nodes() {
		if vote := t.Votes[node]; vote.Token == token && token > vote.Floor {
			nodes |= Only(node)
		}
	}
	return nodes
}
