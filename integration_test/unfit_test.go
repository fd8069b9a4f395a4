package integration_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/redlock"
)

// requireUnfit requires that a client of node alone fails at once, naming it, the cause and the cure.
func requireUnfit(t *testing.T, node *cluster.Node, cause, cure string) {
	t.Helper()
	client := connect(t, []string{node.Addr()})
	err := incurable(t, client, name)
	require.ErrorIs(t, err, redlock.ErrNoQuorum)
	requireMentions(t, err, node.Addr(), cause, cure)
	found := status(t, client).Nodes[0]
	require.Equal(t, redlock.NodeUnfit, found.State)
	requireMentions(t, found.Err, cause, cure)
}

func requireInitRefuses(t *testing.T, node *cluster.Node) {
	t.Helper()
	require.ErrorContains(t, connect(t, []string{node.Addr()}).Init(bounded(t)), node.Addr())
}

func TestReplicaNeverVotes(t *testing.T) {
	t.Parallel()
	replica := chaostest.Node(t, "--replica-read-only", "no")
	follow(t, replica, chaostest.Node(t))
	requireUnfit(t, replica, "replica", "independent masters")
	requireInitRefuses(t, replica)
}

func TestSentinelItselfNeverVotes(t *testing.T) {
	t.Parallel()
	nodes := startLoneSentinel(t)
	requireUnfit(t, nodes.Nodes[cluster.Sentinel], "Sentinel", "master_set")
	requireInitRefuses(t, nodes.Nodes[cluster.Sentinel])
}

func TestNodeWithAnotherGuardNeverVotesUntilInitIsForced(t *testing.T) {
	t.Parallel()
	b := start(t, 1, timing(time.Minute))
	requireUnfit(t, b.Nodes[0], "restart guard is 1m0s", "redlock init")
	requireInitRefuses(t, b.Nodes[0])
	client := connect(t, b.Addrs())
	require.NoError(t, client.ForceInit(bounded(t)))
	lockNow(t, client, name)
}

func TestNodeWithANewerFormatNeverVotes(t *testing.T) {
	t.Parallel()
	b := start(t, 1)
	b.each("HSET", "__redlock__:node", "format", "99")
	requireUnfit(t, b.Nodes[0], "format 99", "upgrade")
	requireInitRefuses(t, b.Nodes[0])
}

func TestServerBehindTwoAddressesVotesOnce(t *testing.T) {
	t.Parallel()
	b := start(t, 2)
	addrs := append(chaostest.Links(t, b.Addrs()[:1]).Addrs(), b.Addrs()...)
	requireMentions(t, incurable(t, connect(t, addrs[:2]), "pair"), "same server", "once")

	client := connect(t, addrs)
	cycle(t, client, name)
	require.Equal(t, 2, status(t, client).Voting)
	require.NoError(t, b.Nodes[1].Kill())
	require.ErrorContains(t, refusal(t, redlock.ErrNoQuorum, client, name), "same server")
}

func TestUnfitMinorityIsOutvoted(t *testing.T) {
	t.Parallel()
	b := start(t, 5)
	follow(t, b.Nodes[0], chaostest.Node(t))
	chaostest.Do(t, b.Nodes[1], "CONFIG", "SET", "requirepass", password)
	requireHandover(t, b.client(), b.client())
}

// requireHandover takes the lock through a grant, a refusal, a wait and a release.
func requireHandover(t *testing.T, client, rival *redlock.Client) {
	t.Helper()
	lease := lock(t, client, name)
	require.NoError(t, lease.Verify(bounded(t)))
	requireLocked(t, rival, name)
	next := await(t, rival, name)
	next.requirePending()
	unlock(t, lease)
	requireSuccession(t, lease, next)
	unlock(t, next.lease)
}
