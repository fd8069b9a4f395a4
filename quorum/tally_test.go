package quorum_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/quorum"
)

const token = 100

// choices are the ways in which a node can answer. The last is from the server that
// is also behind node 0.
func choices(node int) []quorum.Vote {
	own := uint64(node + 1)
	return []quorum.Vote{
		{Voter: own, Floor: 9 * token},
		{Yes: true, Voter: own, Floor: token - 1},
		{Yes: true, Voter: own, Floor: token + int64(node%3)},
		{Yes: true, Voter: own, Floor: 1, Capped: true},
		{Yes: true, Voter: 1, Floor: 2},
	}
}

// naive counts from scratch, as the protocol is worded.
func naive(nodes int, token int64, votes []quorum.Vote) (verdict quorum.Verdict, next int64) {
	servers := map[uint64]quorum.Vote{}
	for _, vote := range votes {
		if _, seen := servers[vote.Voter]; vote.Yes && !seen {
			servers[vote.Voter] = vote
		}
	}
	accepted, next := 0, 1
	for _, vote := range servers {
		next = max(next, vote.Floor+1)
		if token == 0 || vote.Floor < token && !vote.Capped {
			accepted++
		}
	}
	switch missing := nodes - len(votes); {
	case 2*accepted > nodes:
		return quorum.Won, next
	case 2*len(servers) > nodes:
		return quorum.Stale, next
	case 2*(len(servers)+missing) > nodes:
		return quorum.Pending, next
	default:
		return quorum.Lost, next
	}
}

// everySequence visits each sequence of up to n more votes.
func everySequence(votes []quorum.Vote, n int, visit func([]quorum.Vote)) {
	visit(votes)
	if n > 0 {
		for _, vote := range choices(len(votes)) {
			everySequence(append(votes, vote), n-1, visit)
		}
	}
}

func TestTallyAgreesWithANaiveCount(t *testing.T) {
	for nodes := 1; nodes <= 7; nodes++ {
		for _, token := range []int64{0, token} {
			t.Run(fmt.Sprintf("%d nodes, token %d", nodes, token), func(t *testing.T) {
				everySequence(nil, nodes, func(votes []quorum.Vote) {
					tally := quorum.NewTally(nodes, token)
					var before quorum.Verdict
					for _, vote := range votes {
						before = tally.Verdict()
						tally.Add(vote)
					}
					verdict, next := naive(nodes, token, votes)
					switch {
					case tally.Verdict() != verdict || tally.NextToken() != next:
						t.Fatalf("%+v: verdict %d and next token %d, want %d and %d", votes, tally.Verdict(), tally.NextToken(), verdict, next)
					case len(votes) == nodes && verdict == quorum.Pending:
						t.Fatalf("%+v: pending after every answer", votes)
					case (before == quorum.Won || before == quorum.Lost) && verdict != before:
						t.Fatalf("%+v: the last vote overturned verdict %d", votes, before)
					}
				})
			})
		}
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
	require.Panics(t, func() { quorum.NewTally(0, token) })
}
