package quorum_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/quorum"
)

// choices are the ways in which a node can answer: not yet, no, and yes with one of two
// tokens, the lower of which may not be above the node's floor.
var choices = []*quorum.Vote{nil, {}, {Token: 7, Floor: 1}, {Token: 7, Floor: 7}, {Token: 9, Floor: 1}}

// naive counts from scratch, as the protocol is worded. A quorum must have the node `needed`, if there is one.
func naive(votes []*quorum.Vote, needed int) (_ quorum.Verdict, token int64) {
	isQuorum := func(counts func(quorum.Vote) bool) (count int, is bool) {
		is = needed < 0
		for node, vote := range votes {
			if vote != nil && vote.Token > 0 && counts(*vote) {
				count, is = count+1, is || node == needed
			}
		}
		return count, is && 2*count > len(votes)
	}
	for _, token := range []int64{7, 9} {
		if _, is := isQuorum(func(v quorum.Vote) bool { return v.Token == token && v.Floor < token }); is {
			return quorum.Won, token
		}
	}
	missing := 0
	for _, vote := range votes {
		if vote == nil {
			missing++
		} else if vote.Token > 0 {
			token = max(token, vote.Token, vote.Floor+1)
		}
	}
	switch yes, is := isQuorum(func(quorum.Vote) bool { return true }); {
	case is:
		return quorum.Stale, token
	case missing > 0 && 2*(yes+missing) > len(votes):
		return quorum.Pending, 0
	default:
		return quorum.Lost, 0
	}
}

// everyRound visits each way in which n more nodes can answer.
func everyRound(votes []*quorum.Vote, n int, visit func([]*quorum.Vote)) {
	if n == 0 {
		visit(votes)
		return
	}
	for _, vote := range choices {
		everyRound(append(votes, vote), n-1, visit)
	}
}

func TestTallyAgreesWithANaiveCount(t *testing.T) {
	for nodes := 1; nodes <= 7; nodes++ {
		everyRound(nil, nodes, func(votes []*quorum.Vote) {
			tally := quorum.Tally{Nodes: nodes, Votes: make([]quorum.Vote, nodes)}
			for node, vote := range votes {
				if vote != nil {
					if tally.Answered |= quorum.Only(node); vote.Token > 0 {
						tally.Yes, tally.Votes[node] = tally.Yes|quorum.Only(node), *vote
					}
				}
			}
			for _, needed := range []int{-1, 0} {
				verdict, token := tally.Count(func(s quorum.Set) bool { return needed < 0 || s.Has(needed) })
				if wantVerdict, wantToken := naive(votes, needed); verdict != wantVerdict || token != wantToken {
					t.Fatalf("%+v, needing node %d: verdict %d and token %d, want %d and %d", tally, needed, verdict, token, wantVerdict, wantToken)
				}
			}
		})
	}
}

func TestMajorityIsTheSmallestSetThatAlwaysOverlaps(t *testing.T) {
	for nodes := 1; nodes <= 64; nodes++ {
		majority := quorum.Majority(nodes)
		require.Greater(t, 2*majority, nodes)
		require.LessOrEqual(t, 2*(majority-1), nodes)
		require.Equal(t, nodes, majority+quorum.Spare(nodes))
	}
}

func TestTallyRefusesZeroNodes(t *testing.T) {
	require.Panics(t, func() { quorum.Tally{}.Count(nil) })
}
