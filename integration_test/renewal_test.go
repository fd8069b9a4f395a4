package integration_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorumlock/quorumlock/chaos/chaostest"
	"github.com/quorumlock/quorumlock/chaos/cluster"
	"github.com/quorumlock/quorumlock/redlock"
)

func TestRenewalComesEveryThirdOfTheTTL(t *testing.T) {
	t.Parallel()
	b := start(t, 1, timing(brief))
	lease := lock(t, b.client(), name)
	before, began := calls(t, b.Nodes[0], "pexpire"), time.Now()
	outlive(t, lease, 2*brief)
	renewals := calls(t, b.Nodes[0], "pexpire") - before
	require.InDelta(t, float64(time.Since(began))/float64(brief/3), renewals, 2)
	require.Greater(t, ttlOf(t, b.Nodes[0]), time.Duration(0))
}

func TestRenewalIsRetriedUntilTheNodesAreBack(t *testing.T) {
	t.Parallel()
	var log journal
	b := start(t, 3, timing(2*brief))
	client, links := b.linked(log.attach)
	lease := lock(t, client, name)
	b.awaitCopies(name, 3)
	until := lease.Until()
	links.Refuse()
	log.awaitLog(t, "renewal failed")
	links.Heal()
	outlive(t, lease, time.Until(until)+moment)
	require.Contains(t, log.logged(), name)
}

func TestRenewalNeverProlongsAnotherOwnersKey(t *testing.T) {
	t.Parallel()
	if isRedis60(t) {
		t.Skip("Redis 6.0 has no PEXPIRETIME")
	}
	b := start(t, 3, timing(brief))
	lease := lock(t, b.client(), name)
	b.awaitCopies(name, 3)
	b.each("SET", name, "intruder", "PX", fmt.Sprint(brief.Milliseconds()))
	expiry := chaostest.Do(t, b.Nodes[0], "PEXPIRETIME", name).Int
	require.ErrorIs(t, ending(t, lease), redlock.ErrLost)
	require.Contains(t, []int64{expiry, -2}, chaostest.Do(t, b.Nodes[0], "PEXPIRETIME", name).Int)
}

func TestLeaseIsLostAtTheFirstRenewalAfterAMajorityForgets(t *testing.T) {
	t.Parallel()
	b := start(t, 3, timing(3*brief))
	lease := lock(t, b.client(), name)
	until := lease.Until()
	b.awaitCopies(name, 3)
	strike(t, b.Nodes[:2], flush)
	require.ErrorIs(t, ending(t, lease), redlock.ErrLost)
	require.True(t, time.Now().Before(until), "the lease was left to run out")
	require.Equal(t, 1, b.copies(name), "a renewal created a key")
}

func TestRenewalRestoresTheKeyOnNodesThatMissedIt(t *testing.T) {
	t.Parallel()
	b := start(t, 5, timing(brief))
	client, links := b.linked()
	links[3:].Refuse()
	lease := lock(t, client, name)
	require.Equal(t, 3, b.copies(name))
	links.Heal()
	b.awaitCopies(name, 5)
	strike(t, b.Nodes[:2], (*cluster.Node).Kill)
	outlive(t, lease, brief+moment)
}

func TestLongHoldOutlivesARollingRestart(t *testing.T) {
	t.Parallel()
	b := start(t, 3, timing(brief))
	client := b.client()
	lease := lock(t, client, name)
	b.awaitCopies(name, 3)
	rival := await(t, b.client(), name)
	for _, node := range b.Nodes {
		require.NoError(t, restart(node))
		eventually(t, "the node votes again", func() bool { return status(t, client).Voting == 3 })
		require.NoError(t, lease.Verify(bounded(t)))
	}
	rival.requirePending()
	unlock(t, lease)
	requireSuccession(t, lease, rival)
}

func TestManyLeasesAreRenewedInBatchesWithNoGoroutineEach(t *testing.T) {
	const leases = 2000
	b := start(t, 3, timing(brief))
	client := b.client()
	cycle(t, client, name)
	goroutines := runtime.NumGoroutine()
	held := lockEach(t, client, numbered("job:", leases))
	for _, lease := range held {
		require.NoError(t, lease.Context().Err())
	}
	trips := roundTripsOf(t, b.Nodes[0], func() { outlive(t, held[leases-1], brief) })
	for _, lease := range held {
		require.NoError(t, lease.Err())
	}
	require.Less(t, trips, leases/4)
	require.Less(t, runtime.NumGoroutine(), goroutines+leases/10)
}

func TestLongHoldIsLogged(t *testing.T) {
	t.Parallel()
	var log journal
	client := start(t, 1).client(log.attach, func(c *redlock.Config) { c.LongHold = moment })
	lease := lock(t, client, name)
	log.awaitLog(t, "long hold")
	require.Contains(t, log.logged(), name)
	require.GreaterOrEqual(t, log.await(t, redlock.EventLongHold, 1).Duration, moment)
	require.NoError(t, lease.Err())
}
