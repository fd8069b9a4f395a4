package quorum_test

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/quorum"
)

func yes(server uint64, floor int64) quorum.Vote {
	return quorum.Vote{Yes: true, Voter: server, Floor: floor}
}

func open(nodes int) *quorum.Round[string] {
	round := new(quorum.Round[string])
	round.Open(nodes, token)
	return round
}

func TestRoundKeepsTheAnswersThatDidNotCount(t *testing.T) {
	round := open(5)
	round.Record(4, yes(1, 7), "held")
	round.Record(0, quorum.Vote{}, "busy")
	count, counted := round.Record(2, yes(1, 7), "same server")
	require.True(t, counted)
	require.Equal(t, quorum.Count[string]{
		Verdict: quorum.Pending, NextToken: 8, Yes: 1, Missing: 2, Answered: 0b10101, Dissent: []string{"busy", "same server"},
	}, count)
	require.Equal(t, count, round.Count())
	require.False(t, count.Carried())
}

func TestCarriedRoundIgnoresStragglers(t *testing.T) {
	for floor, verdict := range map[int64]quorum.Verdict{token - 1: quorum.Won, token: quorum.Stale} {
		round := open(3)
		round.Record(0, yes(1, 0), "")
		carried, _ := round.Record(1, yes(2, floor), "")
		require.Equal(t, verdict, carried.Verdict)
		require.True(t, carried.Carried())

		_, counted := round.Record(2, yes(3, 5*token), "")
		require.False(t, counted)
		require.Equal(t, carried, round.Count())
	}
}

func TestLostRoundStillCollectsReasons(t *testing.T) {
	round := open(3)
	for node, answer := range []string{"down", "busy", "young"} {
		round.Record(node, quorum.Vote{}, answer)
	}
	count := round.Count()
	require.Equal(t, quorum.Lost, count.Verdict)
	require.False(t, count.Carried())
	require.Equal(t, []string{"down", "busy", "young"}, count.Dissent)
}

func TestExactlyOneAnswerCarriesARound(t *testing.T) {
	const nodes = 32
	for range 100 {
		round := open(nodes)
		var carriers atomic.Int32
		var wg sync.WaitGroup
		for node := range nodes {
			wg.Go(func() {
				if count, counted := round.Record(node, yes(uint64(node), 0), ""); counted && count.Carried() {
					carriers.Add(1)
				}
			})
		}
		wg.Wait()
		require.EqualValues(t, 1, carriers.Load())
	}
}
