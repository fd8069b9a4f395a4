package integration_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/chaos/topology"
	"github.com/quorumlock/quorumlock/redlock"
)

// startEvicting returns a node with the policy that managed services have by default.
func startEvicting(t *testing.T, settings ...setting) *bed {
	t.Helper()
	return adopt(t, chaostest.StartWith(t, 1, cluster.Config{Args: func(*cluster.Node) []string {
		return []string{"--maxmemory", "8mb", "--maxmemory-policy", "volatile-lru"}
	}}), settings...)
}

// evictLock fills the node until the lock, which is the only key with a TTL, has gone.
func evictLock(b *bed) {
	b.t.Helper()
	b.each("SETRANGE", "ballast", fmt.Sprint(16<<20), "x")
	b.awaitCopies(name, 0)
	b.each("DEL", "ballast")
}

func TestNodeThatHasEvictedHasForgotten(t *testing.T) {
	t.Parallel()
	var log journal
	b := startEvicting(t, timing(lasting))
	lockNow(t, b.client(), name)
	evictLock(b)
	rival := b.client(log.attach)
	require.ErrorContains(t, refusal(t, redlock.ErrNoQuorum, rival, name), "evicted")
	found := status(t, rival).Nodes[0]
	require.Equal(t, redlock.NodeYoung, found.State)
	require.ErrorContains(t, found.Err, "evicted")
	log.awaitLog(t, "evicted")
}

// The marker is made to look freshly audited, so that only the check between audits can tell.
func TestEvictionIsNoticedByTheVeryNextCall(t *testing.T) {
	t.Parallel()
	b := startEvicting(t, timing(lasting))
	lockNow(t, b.client(), name)
	rival := b.client()
	requireLocked(t, rival, name)
	evictLock(b)
	b.each("HSET", "__redlock__:node", "audited_us", fmt.Sprint(time.Now().UnixMicro()))
	require.ErrorContains(t, refusal(t, redlock.ErrNoQuorum, rival, name), "evicted")
}

func TestUnsafeAllowEvictionIgnoresEvictions(t *testing.T) {
	t.Parallel()
	b := startEvicting(t, timing(lasting), func(c *redlock.Config) { c.UnsafeAllowEviction = true })
	lease := lockNow(t, b.client(), name)
	evictLock(b)
	lockNow(t, b.client(), name)
	require.NoError(t, lease.Err(), "the two holders that the option warns of")
}

func TestFirstReplicaAndTheEndOfItsBacklogCostNothing(t *testing.T) {
	t.Parallel()
	b := start(t, 1, timing(lasting))
	b.each("CONFIG", "SET", "repl-diskless-sync-delay", "0")
	b.each("CONFIG", "SET", "repl-backlog-ttl", "1")
	lease, replica := lock(t, b.client(), name), chaostest.Node(t)
	for _, step := range []func(){
		func() { follow(t, replica, b.Nodes[0]) },
		func() { require.NoError(t, replica.Kill()) },
	} {
		before := info(t, b.Nodes[0], "replication", "master_replid")
		step()
		eventually(t, "the replication id changes", func() bool { return info(t, b.Nodes[0], "replication", "master_replid") != before })
		require.NoError(t, lease.Verify(bounded(t)))
		cycle(t, b.client(), "another", redlock.WithWait(0))
	}
}

// failOver makes a master and its replica change places. Their clients stay connected.
func failOver(t *testing.T, master, replica *cluster.Node) {
	t.Helper()
	chaostest.Do(t, replica, "REPLICAOF", "NO", "ONE")
	follow(t, master, replica)
}

func TestLeaseOutlivesAFailoverBehindEachAddress(t *testing.T) {
	t.Parallel()
	b, replicas := start(t, 3, timing(brief)), chaostest.Start(t, 3).Nodes
	b.each("CONFIG", "SET", "repl-diskless-sync-delay", "0")
	var dns sync.Map
	for i, master := range b.Nodes {
		follow(t, replicas[i], master)
		dns.Store(master.Addr(), master.Addr())
	}
	resolve := resolving(func(address string) string {
		current, _ := dns.Load(address)
		return current.(string)
	})
	lease, observer := lock(t, b.client(resolve), name), b.client(resolve)
	for i, master := range b.Nodes {
		eventually(t, "the replica is linked", func() bool { return info(t, replicas[i], "replication", "master_link_status") == "up" })
		failOver(t, master, replicas[i])
		dns.Store(master.Addr(), replicas[i].Addr())
		awaitRecovery(t, observer, 3)
	}
	outlive(t, lease, brief)
	requireLocked(t, observer, name)
}

func TestReleaseFollowsAnAddressToItsNewMaster(t *testing.T) {
	t.Parallel()
	b, replica := start(t, 1, timing(lasting)), chaostest.Node(t)
	b.each("CONFIG", "SET", "repl-diskless-sync-delay", "0")
	follow(t, replica, b.Nodes[0])
	var moved sync.Map
	lease := lock(t, b.client(resolving(func(address string) string {
		if current, ok := moved.Load(address); ok {
			return current.(string)
		}
		return address
	})), name)
	has := func() bool { return chaostest.Do(t, replica, "EXISTS", name).Int == 1 }
	eventually(t, "the replica is linked", func() bool { return info(t, replica, "replication", "master_link_status") == "up" })
	eventually(t, "the lock is replicated", has)
	moved.Store(b.Addrs()[0], replica.Addr())
	failOver(t, b.Nodes[0], replica)
	unlock(t, lease)
	require.False(t, has())
}

func TestFailoverBehindHAProxyNeverHasTwoHolders(t *testing.T) {
	t.Parallel()
	proxy := setUp(t, topology.StartHAProxy)
	nodes := []string{proxy.Addr()}
	lease := lock(t, initialised(t, nodes, timing(brief)), name)
	next := await(t, connect(t, nodes, timing(brief)), name)
	next.requirePending()
	require.NoError(t, proxy.Failover(bounded(t)))
	requireSuccession(t, lease, next)
}

func TestUnsafeTrustMarkerNoticesAnEmptyNodeButNoSnapshot(t *testing.T) {
	t.Parallel()
	node := chaostest.Node(t)
	hideInfo := func() { chaostest.Do(t, node, "ACL", "SETUSER", "default", "-info") }
	hideInfo()
	nodes, settings := []string{node.Addr()}, []setting{timing(lasting), func(c *redlock.Config) { c.UnsafeTrustMarker = true }}
	wary := connect(t, nodes)
	requireMentions(t, incurable(t, wary, name), "INFO", "UnsafeTrustMarker")
	require.NoError(t, wary.Close())
	client := initialised(t, nodes, settings...)
	requireHandover(t, client, connect(t, nodes, settings...))
	require.Equal(t, 1, status(t, client).Voting)

	snapshot, err := node.Snapshot(bounded(t))
	require.NoError(t, err)
	require.NoError(t, node.StartFrom(bounded(t), snapshot))
	hideInfo()
	cycle(t, connect(t, nodes, settings...), name, redlock.WithWait(0))

	require.NoError(t, flush(node))
	require.ErrorContains(t, refusal(t, redlock.ErrNoQuorum, connect(t, nodes, settings...), name), "restart guard")
}
