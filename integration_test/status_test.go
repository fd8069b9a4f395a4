package integration_test

import (
	"cmp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/redlock"
)

func status(t *testing.T, client *redlock.Client) redlock.Status {
	t.Helper()
	found, err := client.Status(bounded(t))
	require.NoError(t, err)
	return found
}

func TestStatusDescribesHealthyNodes(t *testing.T) {
	t.Parallel()
	b := start(t, 3)
	b.each("CONFIG", "SET", "maxmemory", "100mb")
	found := status(t, b.client())
	require.Equal(t, []int{2, 3, 1}, []int{found.Quorum, found.Voting, found.Spare()})
	require.Len(t, found.Nodes, 3)
	for i, got := range found.Nodes {
		node := b.Nodes[i]
		require.Positive(t, got.Latency)
		require.Contains(t, got.Version, cmp.Or(info(t, node, "server", "valkey_version"), info(t, node, "server", "redis_version")))
		require.Equal(t, redlock.NodeStatus{
			Addr: node.Addr(), State: redlock.NodeVoting, Role: "master", Identity: info(t, node, "server", "run_id"),
			EvictionPolicy: "noeviction", MaxMemory: 100 << 20,
			Latency: got.Latency, ClockOffset: got.ClockOffset, Version: got.Version,
		}, got)
	}
	b.awaitClean()
}

func TestStatusTellsTheStatesApart(t *testing.T) {
	t.Parallel()
	b := start(t, 5, timing(lasting))
	require.NoError(t, flush(b.Nodes[1]))
	require.NoError(t, b.Nodes[2].Kill())
	require.NoError(t, b.Nodes[3].Freeze())
	follow(t, b.Nodes[4], b.Nodes[2])

	found := status(t, b.client())
	for i, want := range []redlock.NodeState{redlock.NodeVoting, redlock.NodeYoung, redlock.NodeDown, redlock.NodeDown, redlock.NodeUnfit} {
		require.Equal(t, want, found.Nodes[i].State, "node %d", i)
		require.Equal(t, want != redlock.NodeVoting, found.Nodes[i].Err != nil, "node %d", i)
	}
	require.InDelta(t, lasting, found.Nodes[1].VotesIn, float64(time.Minute))
	require.Equal(t, -2, found.Spare())
}

func TestStatusMeasuresLatencyAndClockOffset(t *testing.T) {
	t.Parallel()
	b := adopt(t, chaostest.StartWith(t, 1, cluster.Config{FakeClock: true}))
	require.NoError(t, b.Nodes[0].StepClock(t.Context(), time.Hour))
	client, links := b.linked()
	links.Delay(2*tick, 2*tick)
	got := status(t, client).Nodes[0]
	require.GreaterOrEqual(t, got.Latency, 4*tick)
	require.InDelta(t, time.Hour, got.ClockOffset, float64(brief))
}
