package integration_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/redlock"
)

func TestNewNodesGrantOnlyAfterTheRestartGuard(t *testing.T) {
	t.Parallel()
	var log journal
	nodes, began := chaostest.Start(t, 3), time.Now()
	lockNow(t, connect(t, nodes.Addrs(), timing(brief), log.attach), name)
	require.Greater(t, time.Since(began), brief)
	log.awaitLog(t, "waiting for the restart guard")
}

func TestTryLockFailsAtOnceIfTheGuardOutlastsItsContext(t *testing.T) {
	t.Parallel()
	client, ctx := connect(t, chaostest.Start(t, 3).Addrs(), timing(lasting)), bounded(t)
	_, err := client.TryLock(ctx, name)
	require.NoError(t, ctx.Err())
	require.ErrorIs(t, err, redlock.ErrNoQuorum)
	require.ErrorContains(t, err, "redlock init")
	require.Regexp(t, `votes in 1h0m\d+`, err.Error())
}

func TestInitLetsNewNodesVoteAtOnce(t *testing.T) {
	t.Parallel()
	nodes := chaostest.Start(t, 3)
	w := await(t, connect(t, nodes.Addrs(), timing(lasting)), name)
	w.requirePending()
	adopt(t, nodes, timing(lasting))
	require.NoError(t, w.granted().Err())
}

func TestInitRefusesWithoutEveryNodeUnlessItIsForced(t *testing.T) {
	t.Parallel()
	nodes := chaostest.Start(t, 3)
	strike(t, nodes.Nodes[:1], (*cluster.Node).Kill)
	client := connect(t, nodes.Addrs())
	require.ErrorContains(t, client.Init(bounded(t)), nodes.Addrs()[0])
	require.ErrorContains(t, refusal(t, redlock.ErrNoQuorum, client, name), "restart guard")
	require.ErrorContains(t, client.ForceInit(bounded(t)), nodes.Addrs()[0])
	lockNow(t, client, name)
}

func TestInitDoesNotCarryOverARestart(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	snapshot, err := b.Nodes[0].Snapshot(bounded(t))
	require.NoError(t, err)
	require.NoError(t, b.Nodes[0].StartFrom(bounded(t), snapshot))
	require.Equal(t, 1, b.copies("__redlock__:node"))
	require.ErrorContains(t, refusal(t, redlock.ErrNoQuorum, b.client(), name), "restart guard")
}

func TestConnectingStartsTheGuard(t *testing.T) {
	t.Parallel()
	var events journal
	connect(t, chaostest.Start(t, 1).Addrs(), timing(moment), events.attach)
	require.Equal(t, redlock.NodeYoung, events.await(t, redlock.EventNodeChanged, 1).NodeState)
	require.Equal(t, redlock.NodeVoting, events.await(t, redlock.EventNodeChanged, 2).NodeState)
}

func TestHolderOnExactlyThreeNodesIsNotOverlappedWhenNodesForget(t *testing.T) {
	t.Parallel()
	for loss, fault := range map[string]func(*cluster.Node) error{"restart": restart, "flush": flush} {
		for _, n := range []int{1, 5} {
			t.Run(fmt.Sprint(loss, " of ", n), func(t *testing.T) {
				t.Parallel()
				b := start(t, 5, timing(brief))
				rival := b.client()
				lease := lock(t, b.reaching(0, 1, 2), name)
				require.Equal(t, 3, b.copies(name))
				strike(t, b.Nodes[:n], fault)
				requireSuccession(t, lease, await(t, rival, name))
			})
		}
	}
}

// The holder cannot notice the loss within the test, so only the guard keeps the rival out.
func TestOnlyTheGuardPreventsTwoHoldersAfterARestart(t *testing.T) {
	t.Parallel()
	b := start(t, 5, timing(lasting))
	lease := lock(t, b.reaching(0, 1, 2), name)
	strike(t, b.Nodes[2:3], restart)

	guarded := await(t, b.client(), name)
	guarded.requirePending()
	guarded.cancel()
	require.ErrorIs(t, guarded.result(), context.Canceled)

	second := lock(t, b.client(func(c *redlock.Config) { c.UnsafeNoRestartGuard = true }), name)
	require.NoError(t, second.Err())
	require.NoError(t, lease.Err())
}

func TestPromotedReplicaDoesNotVote(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	replica := chaostest.Node(t)
	b.each("CONFIG", "SET", "repl-diskless-sync-delay", "0")
	follow(t, replica, b.Nodes[0])
	eventually(t, "the marker is replicated", func() bool { return info(t, replica, "replication", "master_link_status") == "up" })
	chaostest.Do(t, replica, "REPLICAOF", "NO", "ONE")
	require.ErrorContains(t, refusal(t, redlock.ErrNoQuorum, connect(t, []string{replica.Addr()}), name), "restart guard")
}

func follow(t *testing.T, replica, master *cluster.Node) {
	t.Helper()
	chaostest.Do(t, replica, "REPLICAOF", "127.0.0.1", fmt.Sprint(master.Port()))
}
