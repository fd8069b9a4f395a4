package integration_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/redlock"
)

func TestTokensRiseAcrossDifferentMajorities(t *testing.T) {
	t.Parallel()
	b := start(t, 5)
	clients := []*redlock.Client{b.reaching(0, 1, 2), b.reaching(2, 3, 4), b.reaching(0, 1, 4), b.reaching(1, 3, 4)}
	// One node has seen a token that is far ahead of every clock, so only the
	// overlap of the majorities can carry it on.
	last := raiseFence(t, b.Nodes[0], cycle(t, clients[0], name)+lasting.Microseconds())
	for i := range 20 {
		token := cycle(t, clients[i%len(clients)], name)
		require.Greater(t, token, last)
		require.Less(t, token, int64(1)<<53)
		last = token
	}
}

// raiseFence makes it seem that node has granted token for every name used so far.
func raiseFence(t *testing.T, node *cluster.Node, token int64) int64 {
	t.Helper()
	buckets := chaostest.Do(t, node, "HKEYS", "__redlock__:fence").Strings()
	require.NotEmpty(t, buckets)
	for _, bucket := range buckets {
		chaostest.Do(t, node, "HSET", "__redlock__:fence", bucket, fmt.Sprint(token))
	}
	return token
}

func TestStaleProposalCostsOneMoreRoundTripOnlyIfTheNodesDisagree(t *testing.T) {
	t.Parallel()
	b := start(t, 2)
	client := b.client()
	fence := cycle(t, client, name)
	for trips, nodes := range map[int][]*cluster.Node{1: b.Nodes, 2: b.Nodes[:1]} {
		fence += lasting.Microseconds()
		for _, node := range nodes {
			raiseFence(t, node, fence)
		}
		var lease *redlock.Lease
		require.Equal(t, trips, roundTripsOf(t, b.Nodes[0], func() { lease = lock(t, client, name) }))
		require.Greater(t, lease.Token(), fence)
		unlock(t, lease)
	}
}

func TestTokensRiseAfterEveryNodeLosesItsData(t *testing.T) {
	t.Parallel()
	b := start(t, 3, timing(brief))
	before := cycle(t, b.client(), name)
	require.Positive(t, before)
	strike(t, b.Nodes, restart)
	require.Greater(t, cycle(t, b.client(), name), before)
}

func TestTokensRiseWhenNodeClocksAreFarFromTheClients(t *testing.T) {
	t.Parallel()
	b := adopt(t, chaostest.StartWith(t, 3, cluster.Config{FakeClock: true}))
	client, last := b.client(), int64(0)
	for _, step := range []time.Duration{24 * time.Hour, 24 * time.Hour, -time.Hour} {
		strike(t, b.Nodes, func(node *cluster.Node) error { return node.StepClock(t.Context(), step) })
		for _, client := range []*redlock.Client{client, b.client()} {
			token := cycle(t, client, name)
			require.Greater(t, token, last)
			last = token
		}
	}
}
