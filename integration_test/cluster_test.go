package integration_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/topology"
	"github.com/quorumlock/quorumlock/redlock"
)

// slotKey is in the slot of a cluster node that has no tag of its own.
const slotKey = "{redlock}"

func TestClusterIsOneNodeThroughAnyMember(t *testing.T) {
	t.Parallel()
	c := setUp(t, topology.StartCluster)
	client, rival := initialised(t, c.Addrs()[:1]), connect(t, c.Addrs()[4:5])
	requireHandover(t, client, rival)
	master, err := c.Master(bounded(t), slotKey)
	require.NoError(t, err)
	awaitSubscribers(t, master, 1)

	names := []string{"plain", "{a}", "{b}x", "}{"}
	lease := awaitAll(t, client, names).granted()
	for _, addr := range c.Addrs() {
		requireLocked(t, connect(t, []string{addr}), "{b}x")
	}
	require.ElementsMatch(t, names, list(t, rival, ""))
	unlock(t, lease)

	contest := newContest(t)
	for _, player := range []*redlock.Client{client, rival} {
		contest.enter(player, 10, claim{opts: []redlock.Option{redlock.WithFair()}})
		contest.enter(player, 10, claim{shared: true})
		contest.enter(player, 10, claim{names: []string{"{pool}"}, permits: 2})
	}
	contest.judgeSafety()

	requireMentions(t, incurable(t, connect(t, c.Addrs()[:3]), name), "same server")
	requireMentions(t, incurable(t, connect(t, []string{"redis://" + c.Addrs()[0] + "/1"}), name), "database 0")

	grant := func(rights string) {
		send(t, c.Nodes, append([]string{"ACL", "SETUSER", "locker", "on", ">" + password}, strings.Fields(rights)...)...)
	}
	grant(leastRights(t))
	settings := []setting{login("locker", password), prefixed("lock:")}
	requireMentions(t, incurable(t, connect(t, c.Addrs()[:1], settings...), name), "~{redlock}__redlock__:*")
	grant("~{redlock}__redlock__:* ~{redlock}lock:*")
	requireHandover(t, connect(t, c.Addrs()[:1], settings...), connect(t, c.Addrs()[1:2], settings...))
	grant("-info +cluster")
	cycle(t, connect(t, c.Addrs()[:1], append(settings, func(c *redlock.Config) { c.UnsafeTrustMarker = true })...), name)
}

func TestClusterNodeOutlivesTheMasterThatItListed(t *testing.T) {
	t.Parallel()
	c := setUp(t, topology.StartCluster)
	master, err := c.Master(bounded(t), slotKey)
	require.NoError(t, err)
	nodes := []string{master.Addr()}
	lease := lock(t, initialised(t, nodes, timing(brief)), name)
	next := await(t, connect(t, nodes, timing(brief)), name)
	next.requirePending()
	require.NoError(t, master.Kill())
	requireSuccession(t, lease, next)

	newcomer := connect(t, []string{"redis://" + master.Addr() + "?addr=" + c.Addrs()[(master.Index()+1)%3]}, timing(brief))
	requireLocked(t, newcomer, name)
}

func TestClusterNodeFollowsItsSlotButNeverAsk(t *testing.T) {
	t.Parallel()
	c := setUp(t, topology.StartCluster)
	lease := lock(t, initialised(t, c.Addrs()[:1], timing(brief)), name)
	migration, err := c.Migrate(bounded(t), slotKey)
	require.NoError(t, err)
	// The marker goes ahead, and the lock stays behind.
	_, port, _ := strings.Cut(migration.To.Addr(), ":")
	chaostest.Do(t, migration.From, "MIGRATE", "127.0.0.1", port, slotKey+"__redlock__:node", "0", "10000")

	rival := connect(t, []string{migration.To.Addr()}, timing(brief))
	require.ErrorContains(t, refusal(t, redlock.ErrNoQuorum, rival, name), "being migrated")
	next := await(t, rival, name)
	next.requirePending()
	require.NoError(t, migration.Finish(bounded(t)))
	requireSuccession(t, lease, next)
}

func TestThreeTagsKeepALeaseWhileEachShardFailsOver(t *testing.T) {
	t.Parallel()
	c := setUp(t, topology.StartCluster)
	var nodes []string
	for _, tag := range []string{"a", "b", "c"} {
		nodes = append(nodes, "redis://"+c.Addrs()[0]+"?tag="+tag)
	}
	client := initialised(t, nodes, timing(brief))
	lease := lock(t, client, name)
	for _, key := range []string{"{a}", "{b}", "{c}"} {
		_, err := c.Failover(bounded(t), key)
		require.NoError(t, err)
		awaitRecovery(t, client, 3)
	}
	outlive(t, lease, brief)
	requireLocked(t, connect(t, nodes, timing(brief)), name)
}

// awaitRecovery waits until a node has been seen to be young, and then until n vote.
func awaitRecovery(t *testing.T, client *redlock.Client, n int) {
	t.Helper()
	eventually(t, "a node is young", func() bool {
		for _, node := range status(t, client).Nodes {
			if node.State == redlock.NodeYoung {
				return true
			}
		}
		return false
	})
	eventually(t, "every node votes", func() bool { return status(t, client).Voting == n })
}

func TestClusterWithoutSlotsSaysSo(t *testing.T) {
	t.Parallel()
	requireUnfit(t, chaostest.Node(t, "--cluster-enabled", "yes"), "hash slot", "assign")
}

func TestIndependentServersCannotShareAURL(t *testing.T) {
	t.Parallel()
	addrs := start(t, 2).Addrs()
	requireMentions(t, incurable(t, connect(t, []string{"redis://" + addrs[0] + "?addr=" + addrs[1]}), name), "not a member of a cluster")
}
